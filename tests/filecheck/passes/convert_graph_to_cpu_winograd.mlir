// RUN: descant-opt %s -p 'convert-graph-to-cpu{target=avx2}' | filecheck %s --check-prefix WORDS
// RUN: descant-opt %s -p 'convert-graph-to-cpu{target=avx512}' | filecheck %s --check-prefix BYTES

// Without an instruction for dot products of bytes, 7 x 7 tiles take 4 x 4 products each.
// WORDS:     -> tensor<1x7x7x4x4x64xi16>
// WORDS:     -> tensor<1x7x7x4x4x64xi32>
// WORDS:     shr(
// BYTES-NOT: xi16>
// BYTES:     func.return
!bytes = !quant.uniform<i8:f32, 1.0>
func.func @main(%x: tensor<1x64x16x16xi8>) -> tensor<1x64x14x14xi32> {
  %ones = graph.constant dense<1> : tensor<64x64x3x3xi8>
  %w = quant.scast %ones : tensor<64x64x3x3xi8> to tensor<64x64x3x3x!bytes>
  %q = quant.scast %x : tensor<1x64x16x16xi8> to tensor<1x64x16x16x!bytes>
  %c = graph.conv %q, %w {strides = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>, dilations = array<i64: 1, 1>, groups = 1 : i64} : (tensor<1x64x16x16x!bytes>, tensor<64x64x3x3x!bytes>) -> tensor<1x64x14x14x!quant.uniform<i32:f32, 1.0>>
  %y = quant.scast %c : tensor<1x64x14x14x!quant.uniform<i32:f32, 1.0>> to tensor<1x64x14x14xi32>
  func.return %y : tensor<1x64x14x14xi32>
}
