// RUN: descant-opt %s -p 'simd-copy-results,simd-choose-lanes{lanes=4}' | filecheck %s

// One layout of w serves both products: the first spreads its results, and the second its sum.
// CHECK:      %w: tensor<7x3xi32> {descant.role = "state", simd.strides = array<i64: 4, 1>}
// CHECK-SAME: simd.machine = {lanes = 4 : i64, input_words = 4 : i64}
// CHECK-NEXT: %h = {{.*}} {simd.lanes = 0 : i64, simd.strides = array<i64: 1>}
// CHECK-NEXT: %e = {{.*}} {simd.lanes = 0 : i64,
// CHECK-NEXT: %back = {{.*}} {simd.lanes = 1 : i64,
// CHECK-NEXT: %back[i] {simd.strides
func.func @main(%x: tensor<7xi32>, %g: tensor<3xi32>, %w: tensor<7x3xi32> {descant.role = "state"}) -> tensor<7xi32> {
  %h = simd.reduce (i < 3) sum (j < 7) %w[j, i] times %x[j] : (tensor<7x3xi32>, tensor<7xi32>) -> tensor<3xi32>
  %e = simd.map (i < 3) sub(%h[i], %g[i]) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  %back = simd.reduce (i < 7) sum (j < 3) %w[i, j] times %e[j] : (tensor<7x3xi32>, tensor<3xi32>) -> tensor<7xi32>
  func.return %back : tensor<7xi32>
}
