// RUN: descant-opt %s -p simd-fuse | filecheck %s

// The ReLU's clamp passes the rounding and the shift.
// CHECK-LABEL: @a_layer
// CHECK-NEXT:    simd.reduce (i < 2) sum (j < 3) %w[j, i] times %x[j] plus %b[i] offset 8 shift 4 clamp 0 to 127 :
// CHECK-NEXT:    func.return
func.func @a_layer(%x: tensor<3xi32>, %w: tensor<3x2xi32>, %b: tensor<2xi32>) -> tensor<2xi32> {
  %p = simd.reduce (i < 2) sum (j < 3) %w[j, i] times %x[j] : (tensor<3x2xi32>, tensor<3xi32>) -> tensor<2xi32>
  %z = simd.map (i < 2) add(%b[i], %p[i]) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  %h = simd.map (i < 2) %z[i] clamp 0 to 2147483647 : (tensor<2xi32>) -> tensor<2xi32>
  %y = simd.map (i < 2) %h[i] offset 8 shift 4 clamp -128 to 127 : (tensor<2xi32>) -> tensor<2xi32>
  func.return %y : tensor<2xi32>
}

// CHECK-LABEL: @segments
// CHECK-NEXT:    simd.reduce sum (i < 3) ramp(%x, %knots[i]) times %bends[i] :
// CHECK-NEXT:    func.return
func.func @segments(%x: tensor<i32>, %knots: tensor<3xi32>, %bends: tensor<3xi32>) -> tensor<i32> {
  %d = simd.map (i < 3) sub(%x, %knots[i]) : (tensor<i32>, tensor<3xi32>) -> tensor<3xi32>
  %r = simd.map (i < 3) %d[i] clamp 0 to 2147483647 : (tensor<3xi32>) -> tensor<3xi32>
  %y = simd.reduce sum (i < 3) %bends[i] times %r[i] : (tensor<3xi32>, tensor<3xi32>) -> tensor<i32>
  func.return %y : tensor<i32>
}

// CHECK-LABEL: @two_shifts_round_twice
// CHECK-NEXT:    simd.map %x shift 2 :
// CHECK-NEXT:    offset 1 shift 1 :
func.func @two_shifts_round_twice(%x: tensor<i32>) -> tensor<i32> {
  %a = simd.map %x shift 2 : (tensor<i32>) -> tensor<i32>
  %b = simd.map %a offset 1 shift 1 : (tensor<i32>) -> tensor<i32>
  func.return %b : tensor<i32>
}
