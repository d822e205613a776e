// RUN: descant-opt %s -p convert-quant-to-integer | filecheck %s

// CHECK:     @main(%x: tensor<1x2xi8> {{.*}} descant.quantized = !quant.uniform<i8:f32, 5.0e-01:-3>}) -> (tensor<1x2xui8> {{.*}}
// CHECK-NOT: f32
// CHECK:     graph.matmul {{.*}} -> tensor<1x2xi32>
// CHECK:     graph.constant dense<11184811>
// CHECK:     graph.shr
// CHECK-NOT: f32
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
