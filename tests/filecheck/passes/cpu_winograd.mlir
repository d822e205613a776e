// RUN: descant-opt %s -p cpu-winograd | filecheck %s

// Sixteen columns are four tiles of six products, and the kernel's rows are summed as before.
// CHECK:     dataflow.reduce (i < 1, j < 8, k < 4, l < 6, m < 32) sum (n < 3, {{.}} < 32) mul(
// CHECK-NOT: graph.conv
func.func @main(%x: tensor<1x32x10x18xf32>) -> tensor<1x32x8x16xf32> {
  %w = graph.constant "w" dense<0.5> : tensor<32x32x3x3xf32>
  %y = graph.conv %x, %w {groups = 1 : i64, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>} : (tensor<1x32x10x18xf32>, tensor<32x32x3x3xf32>) -> tensor<1x32x8x16xf32>
  func.return %y : tensor<1x32x8x16xf32>
}
