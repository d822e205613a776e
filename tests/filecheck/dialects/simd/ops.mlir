// RUN: ROUNDTRIP

// CHECK:      simd.constant "b" dense<[1, -2]> : tensor<2xi32>
// CHECK-NEXT: simd.reduce (i < 2) sum (j < 3) %w[j, i] times %x[j] plus %b[i] offset 8 shift 4 clamp 0 to 127 :
// CHECK-NEXT: simd.reduce max (i < 2) ramp(%h[i], %b[i]) times %b[i] :
// CHECK-NEXT: simd.map (i < 3, j < 2) %x[i] times %m shift -1 taken_from %w[i, j] :
// CHECK-NEXT: simd.map (i < 2) select(%h[i], %b[i], %m) :
// CHECK-NEXT: simd.write (i < 2) %new[1, i] = sum %s[i] :
// CHECK-NEXT: simd.view %written : (tensor<3x2xi32>) -> tensor<6xi32>
func.func @main(%x: tensor<3xi32>, %w: tensor<3x2xi32>) -> tensor<6xi32> {
  %b = simd.constant "b" dense<[1, -2]> : tensor<2xi32>
  %h = simd.reduce (i < 2) sum (j < 3) %w[j, i] times %x[j] plus %b[i] offset 8 shift 4 clamp 0 to 127 : (tensor<3x2xi32>, tensor<3xi32>, tensor<2xi32>) -> tensor<2xi32>
  %m = simd.reduce max (i < 2) ramp(%h[i], %b[i]) times %b[i] : (tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<i32>
  %new = simd.map (i < 3, j < 2) %x[i] times %m shift -1 taken_from %w[i, j] : (tensor<3xi32>, tensor<i32>, tensor<3x2xi32>) -> tensor<3x2xi32>
  %s = simd.map (i < 2) select(%h[i], %b[i], %m) : (tensor<2xi32>, tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  %written = simd.write (i < 2) %new[1, i] = sum %s[i] : (tensor<3x2xi32>, tensor<2xi32>) -> tensor<3x2xi32>
  %flat = simd.view %written : (tensor<3x2xi32>) -> tensor<6xi32>
  func.return %flat : tensor<6xi32>
}
