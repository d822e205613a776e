// RUN: descant-opt %s -p convert-quant-to-machine | filecheck %s
// RUN: descant-opt %s -p 'convert-quant-to-machine{divider=true}' | filecheck %s --check-prefix DIVIDER

// CHECK:     descant.machine = "stock"
// CHECK:     graph.matmul
// CHECK-NOT: graph.div
// CHECK:     graph.gt
// CHECK-NOT: graph.div

// DIVIDER:     graph.constant {{.*}} dense<[3, 6]>
// DIVIDER-NEXT: graph.div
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
