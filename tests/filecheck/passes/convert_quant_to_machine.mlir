// RUN: descant-opt %s --split-input-file -p convert-quant-to-machine | filecheck %s
// RUN: descant-opt %s --split-input-file -p 'convert-quant-to-machine{divider=true}' | filecheck %s --check-prefix DIVIDER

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

// -----

// The zero point is subtracted once, at the input, and results have 16 bits.
// CHECK-LABEL: @keeps({{.*}} descant.quantized = !quant.uniform<i16:f32, 5.0e-01>
// CHECK:      graph.constant dense<-3>
// CHECK-NEXT: %q = graph.sub
// CHECK-NEXT: graph.transpose %q {{.*}} -> tensor<3x2xi32>
!x = !quant.uniform<i8:f32, 0.5:-3>
func.func @keeps(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %q = quant.qcast %x : tensor<2x3xf32> to tensor<2x3x!x>
  %t = graph.transpose %q {perm = array<i64: 1, 0>} : (tensor<2x3x!x>) -> tensor<3x2x!x>
  %y = quant.dcast %t : tensor<3x2x!x> to tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// -----

// A whole ratio of scales is one multiplication, and a sum that cannot overflow is not clamped.
// CHECK-LABEL: @adds
// CHECK:      %[[FOUR:.*]] = graph.constant dense<4>
// CHECK-NEXT: %wide = graph.mul %[[FOUR]], %q
// CHECK-NEXT: %sum = graph.add %wide, %wide
// CHECK-NEXT: func.return %sum
!x = !quant.uniform<i8:f32, 0.5:-3>
!wide = !quant.uniform<i32:f32, 0.125>
func.func @adds(%x: tensor<2xf32>) -> tensor<2xf32> {
  %q = quant.qcast %x : tensor<2xf32> to tensor<2x!x>
  %wide = quant.rescale %q : tensor<2x!x> to tensor<2x!wide>
  %sum = graph.add %wide, %wide : (tensor<2x!wide>, tensor<2x!wide>) -> tensor<2x!wide>
  %y = quant.dcast %sum : tensor<2x!wide> to tensor<2xf32>
  func.return %y : tensor<2xf32>
}
