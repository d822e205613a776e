// RUN: descant-opt %s -p cpu-polyphase | filecheck %s

// Each of the four phases needs two of the eight taps.
// CHECK: graph.conv {{.*}} : (tensor<1x2x{{.}}xf32>, tensor<12x2x2xf32>) -> tensor<1x12x{{.}}xf32>
// CHECK: graph.transpose
func.func @main(%x: tensor<1x2x5xf32>) -> tensor<1x3x24xf32> {
  %w = graph.constant "w" dense<0.5> : tensor<3x2x8xf32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %spread = graph.pad %x, %zero {before = array<i64: 0, 0, 7>, after = array<i64: 0, 0, 7>, between = array<i64: 0, 0, 3>} : (tensor<1x2x5xf32>, tensor<f32>) -> tensor<1x2x31xf32>
  %y = graph.conv %spread, %w {groups = 1 : i64, strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x2x31xf32>, tensor<3x2x8xf32>) -> tensor<1x3x24xf32>
  func.return %y : tensor<1x3x24xf32>
}
