// RUN: descant-opt %s | descant-opt --print-op-generic | descant-opt | filecheck %s

// CHECK:      quant.qcast %x : tensor<1x2xf32> to tensor<1x2x!quant.uniform<i8:f32, 5.0e-01:-3>>
// CHECK:      quant.scast %codes : tensor<2x2xi8> to tensor<2x2x!quant.uniform<i8:f32:1, {2.5e-01, 1.25e-01}>>
// CHECK-NEXT: graph.matmul %q, %w {{.*}} -> tensor<1x2x!quant.uniform<i32:f32:1, {1.25e-01, 6.25e-02}>>
// CHECK-NEXT: quant.rescale %sum
// CHECK-NEXT: quant.dcast %narrow
!x = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32:1, {0.25, 0.125}>
!sum = !quant.uniform<i32:f32:1, {0.125, 0.0625}>
!y = !quant.uniform<u8:f32, 0.375:7>
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %q = quant.qcast %x : tensor<1x2xf32> to tensor<1x2x!x>
  %codes = graph.constant "w" dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %w = quant.scast %codes : tensor<2x2xi8> to tensor<2x2x!w>
  %sum = graph.matmul %q, %w : (tensor<1x2x!x>, tensor<2x2x!w>) -> tensor<1x2x!sum>
  %narrow = quant.rescale %sum : tensor<1x2x!sum> to tensor<1x2x!y>
  %y = quant.dcast %narrow : tensor<1x2x!y> to tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// CHECK:      quant.lookup %q, %table
// CHECK:      quant.decode_rows %rows : (tensor<3x6x!quant.fused_rows<u4:f16>>) -> tensor<3x4xf32>
func.func @tables(%x: tensor<2xi8>, %entries: tensor<256xui8>, %bytes: tensor<3x6xui8>) {
  %q = quant.scast %x : tensor<2xi8> to tensor<2x!x>
  %table = quant.scast %entries : tensor<256xui8> to tensor<256x!y>
  %y = quant.lookup %q, %table : (tensor<2x!x>, tensor<256x!y>) -> tensor<2x!y>
  %rows = quant.scast %bytes : tensor<3x6xui8> to tensor<3x6x!quant.fused_rows<u4:f16>>
  %floats = quant.decode_rows %rows : (tensor<3x6x!quant.fused_rows<u4:f16>>) -> tensor<3x4xf32>
  func.return
}
