// RUN: descant-opt %s --split-input-file -p cpu-winograd | filecheck %s

// Sixteen columns are four tiles of six products, and the kernel's rows are summed as before.
// CHECK:     dataflow.reduce (i < 1, j < 8, k < 4, l < 6, m < 32) sum (n < 3, {{.}} < 32) mul(
// CHECK-NOT: graph.conv
func.func @main(%x: tensor<1x32x10x18xf32>) -> tensor<1x32x8x16xf32> {
  %w = graph.constant "w" dense<0.5> : tensor<32x32x3x3xf32>
  %y = graph.conv %x, %w {groups = 1 : i64, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>} : (tensor<1x32x10x18xf32>, tensor<32x32x3x3xf32>) -> tensor<1x32x8x16xf32>
  func.return %y : tensor<1x32x8x16xf32>
}

// -----

// With more channels and pixels, a tile is 4 by 4 results, and takes 36 products.
// CHECK: dataflow.reduce (i < 1, j < 4, k < 4, l < 6, m < 6, n < 64) sum ({{.}} < 64) mul(
func.func @main(%x: tensor<1x64x18x18xf32>) -> tensor<1x64x16x16xf32> {
  %w = graph.constant "w" dense<0.5> : tensor<64x64x3x3xf32>
  %y = graph.conv %x, %w {groups = 1 : i64, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>} : (tensor<1x64x18x18xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x16x16xf32>
  func.return %y : tensor<1x64x16x16xf32>
}
