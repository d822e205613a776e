// RUN: descant-opt %s --split-input-file -p convert-quant-to-integer | filecheck %s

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

// -----

// An op that keeps its scale runs on the stored integers, and the casts move to the ports.
// CHECK-LABEL: @keeps(%x: tensor<2x3xi8>
// CHECK-NEXT: %t = graph.transpose %x {{.*}} -> tensor<3x2xi8>
// CHECK-NEXT: func.return %t
!x = !quant.uniform<i8:f32, 0.5:-3>
func.func @keeps(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %q = quant.qcast %x : tensor<2x3xf32> to tensor<2x3x!x>
  %t = graph.transpose %q {perm = array<i64: 1, 0>} : (tensor<2x3x!x>) -> tensor<3x2x!x>
  %y = quant.dcast %t : tensor<3x2x!x> to tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// -----

// A sum is taken in 64 bits, and saturates.
// CHECK-LABEL: @adds
// CHECK:      graph.shr
// CHECK:      %[[NARROW:.*]] = graph.cast {{.*}} -> tensor<2xi32>
// CHECK-NEXT: graph.cast %[[NARROW]] {{.*}} -> tensor<2xi64>
// CHECK:      graph.add {{.*}} -> tensor<2xi64>
// CHECK-NEXT: graph.constant dense<-2147483648>
// CHECK-NEXT: graph.max
// CHECK-NEXT: graph.constant dense<2147483647>
// CHECK-NEXT: graph.min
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

// A cast that a float op reads becomes its definition, (code - zero point) * scale.
// CHECK-LABEL: @floats
// CHECK:      graph.constant dense<-3>
// CHECK-NEXT: graph.sub
// CHECK:      graph.constant dense<0.5>
// CHECK-NEXT: %[[REAL:.*]] = graph.mul
// CHECK-NEXT: graph.log_softmax %[[REAL]]
!x = !quant.uniform<i8:f32, 0.5:-3>
func.func @floats(%x: tensor<2xf32>) -> tensor<2xf32> {
  %q = quant.qcast %x : tensor<2xf32> to tensor<2x!x>
  %real = quant.dcast %q : tensor<2x!x> to tensor<2xf32>
  %y = graph.log_softmax %real {axis = 0 : i64} : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// CHECK-LABEL: @gathers
// CHECK-NEXT: %codes = graph.constant "table"
// CHECK-NEXT: %rows = graph.gather %codes, %i {{.*}} -> tensor<3xi8>
// CHECK-NEXT: func.return %rows
!row = !quant.uniform<i8:f32, 0.5>
func.func @gathers(%i: tensor<3xi64>) -> tensor<3xf32> {
  %codes = graph.constant "table" dense<[1, 2]> : tensor<2xi8>
  %table = quant.scast %codes : tensor<2xi8> to tensor<2x!row>
  %rows = graph.gather %table, %i {axis = 0 : i64} : (tensor<2x!row>, tensor<3xi64>) -> tensor<3x!row>
  %y = quant.dcast %rows : tensor<3x!row> to tensor<3xf32>
  func.return %y : tensor<3xf32>
}
