// RUN: descant-opt %s --split-input-file -p convert-quant-to-qdq | filecheck %s

// CHECK:      quant.dcast %q
// CHECK-NEXT: quant.dcast %w
// CHECK-NEXT: %[[SUM:.*]] = graph.matmul {{.*}} -> tensor<1x2xf32>
// CHECK-NEXT: %narrow = quant.qcast %[[SUM]]
// CHECK-NEXT: %y = quant.dcast %narrow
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

// An op with an 8-bit result is a float op between two casts.
// CHECK-LABEL: @keeps
// CHECK:      %[[REAL:.*]] = quant.dcast %q
// CHECK-NEXT: %[[MOVED:.*]] = graph.transpose %[[REAL]] {{.*}} -> tensor<3x2xf32>
// CHECK-NEXT: quant.qcast %[[MOVED]] {{.*}} to tensor<3x2x!quant.uniform<i8:f32, 5.0e-01:-3>>
!x = !quant.uniform<i8:f32, 0.5:-3>
func.func @keeps(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %q = quant.qcast %x : tensor<2x3xf32> to tensor<2x3x!x>
  %t = graph.transpose %q {perm = array<i64: 1, 0>} : (tensor<2x3x!x>) -> tensor<3x2x!x>
  %y = quant.dcast %t : tensor<3x2x!x> to tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// -----

// A 32-bit sum stays a float, with no cast of its own.
// CHECK-LABEL: @adds
// CHECK:      %wide = quant.dcast %q
// CHECK-NEXT: %sum = graph.add %wide, %wide {{.*}} -> tensor<2xf32>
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

// -----

// A table is gathered in integers, so that a runtime does not dequantize all of it.
// CHECK-LABEL: @gathers
// CHECK-NOT:  quant.dcast
// CHECK:      graph.gather %codes, %i {{.*}} -> tensor<3xi8>
// CHECK:      quant.dcast {{.*}} to tensor<3xf32>
!row = !quant.uniform<i8:f32, 0.5>
func.func @gathers(%i: tensor<3xi64>) -> tensor<3xf32> {
  %codes = graph.constant "table" dense<[1, 2]> : tensor<2xi8>
  %table = quant.scast %codes : tensor<2xi8> to tensor<2x!row>
  %rows = graph.gather %table, %i {axis = 0 : i64} : (tensor<2x!row>, tensor<3xi64>) -> tensor<3x!row>
  %y = quant.dcast %rows : tensor<3x!row> to tensor<3xf32>
  func.return %y : tensor<3xf32>
}
