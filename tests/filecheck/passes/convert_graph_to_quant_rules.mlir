// RUN: descant-opt %s --split-input-file -p 'convert-graph-to-quant{profile="%S/Inputs/ranges.json"}' | filecheck %s

// In the profile, x spans -64 to 63.5 and z spans 0 to 63.75, so their scales are 1/2 and 1/4.

// An op that only moves numbers keeps their type.
// CHECK-LABEL: @moves
// CHECK-NEXT: %[[X:.*]] = quant.qcast %x {{.*}} to tensor<2x3x!quant.uniform<i8:f32, 5.0e-01>>
// CHECK-NEXT: %y = graph.transpose %[[X]] {{.*}} -> tensor<3x2x!quant.uniform<i8:f32, 5.0e-01>>
// CHECK-NEXT: quant.dcast %y
func.func @moves(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %y = graph.transpose %x {perm = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// -----

// Operands that are joined take the scale of the result, which spans -128 to 127.
// CHECK-LABEL: @joins
// CHECK:      %[[X:.*]] = quant.rescale {{.*}} to tensor<2x!quant.uniform<i8:f32, 1.0e+00>>
// CHECK:      %[[Z:.*]] = quant.rescale {{.*}} to tensor<2x!quant.uniform<i8:f32, 1.0e+00>>
// CHECK-NEXT: graph.concat %[[X]], %[[Z]] {{.*}} -> tensor<4x!quant.uniform<i8:f32, 1.0e+00>>
func.func @joins(%x: tensor<2xf32>, %z: tensor<2xf32>) -> tensor<4xf32> {
  %y = graph.concat %x, %z {axis = 0 : i64} : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// A multiplication is exact: the scales multiply, and the result has 32 bits.
// CHECK-LABEL: @multiplies
// CHECK-NEXT: %[[X:.*]] = quant.qcast %x {{.*}}<i8:f32, 5.0e-01>>
// CHECK-NEXT: %[[Z:.*]] = quant.qcast %z {{.*}}<i8:f32, 2.5e-01:-128>>
// CHECK-NEXT: graph.mul %[[X]], %[[Z]] {{.*}} -> tensor<2x!quant.uniform<i32:f32, 1.25e-01>>
func.func @multiplies(%x: tensor<2xf32>, %z: tensor<2xf32>) -> tensor<2xf32> {
  %y = graph.mul %x, %z : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// Multiplying by a positive constant only changes the scale.
// CHECK-LABEL: @scales
// CHECK-NEXT: quant.qcast %x
// CHECK-NEXT: %[[CODES:.*]] = quant.scast {{.*}} to tensor<2xi8>
// CHECK-NEXT: %y = quant.scast %[[CODES]] {{.*}} to tensor<2x!quant.uniform<i8:f32, 1.5e+00>>
// CHECK-NEXT: quant.dcast %y
func.func @scales(%x: tensor<2xf32>) -> tensor<2xf32> {
  %three = graph.constant dense<3.0> : tensor<f32>
  %y = graph.mul %x, %three : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// A sum is taken in one 32-bit type with no zero point, 1,024 times finer than the finer operand.
// CHECK-LABEL: @adds
// CHECK:      %[[X:.*]] = quant.rescale {{.*}} to tensor<2x!quant.uniform<i32:f32, 2.4414062e-04>>
// CHECK-NEXT: %[[Z:.*]] = quant.rescale {{.*}} to tensor<2x!quant.uniform<i32:f32, 2.4414062e-04>>
// CHECK-NEXT: graph.add %[[X]], %[[Z]] {{.*}} -> tensor<2x!quant.uniform<i32:f32, 2.4414062e-04>>
func.func @adds(%x: tensor<2xf32>, %z: tensor<2xf32>) -> tensor<2xf32> {
  %y = graph.add %x, %z : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// A function becomes a lookup table, with an entry for each code and results in steps of 2/255.
// CHECK-LABEL: @table
// CHECK-NEXT: %[[X:.*]] = quant.qcast %x
// CHECK-NEXT: graph.constant {{.*}} : tensor<256xi8>
// CHECK-NEXT: %[[TABLE:.*]] = quant.scast {{.*}} to tensor<256x!quant.uniform<i8:f32, 7.843138e-03>>
// CHECK-NEXT: quant.lookup %[[X]], %[[TABLE]]
func.func @table(%x: tensor<2xf32>) -> tensor<2xf32> {
  %gain = graph.constant dense<0.0625> : tensor<f32>
  %small = graph.mul %x, %gain : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %y = graph.tanh %small : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// Here one step of x would move the result by nearly half.
// CHECK-LABEL: @steep
// CHECK-NEXT: %y = graph.tanh %x {quant.ranges =
func.func @steep(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = graph.tanh %x : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// An op with no integer form stays as it is, and its inputs are not rounded.
// CHECK-LABEL: @floats
// CHECK-NEXT: %y = graph.div %x, %z : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT: func.return %y
func.func @floats(%x: tensor<2xf32>, %z: tensor<2xf32>) -> tensor<2xf32> {
  %y = graph.div %x, %z : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}
