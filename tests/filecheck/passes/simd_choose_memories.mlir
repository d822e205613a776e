// RUN: descant-opt %s -p 'simd-copy-results,simd-choose-lanes{lanes=2},simd-choose-memories' | filecheck %s

// One instruction reads both v and w, so only the larger can be in the memory for weights.
// CHECK:      %x: {{.*}}"input"}, %v: {{.*}}"scratch"}, %w: {{.*}}"weights"})
// CHECK-NEXT: simd.constant {{.*}}"literal"
// CHECK-NEXT: %p = {{.*}}"scratch"
// CHECK-NEXT: %y = {{.*}}"scratch"
// CHECK-NEXT: simd.map {{.*}}"output"
func.func @main(%x: tensor<2xi32>, %v: tensor<8xi32> {descant.role = "state"}, %w: tensor<8x2xi32> {descant.role = "state"}) -> tensor<2xi32> {
  %three = simd.constant dense<3> : tensor<i32>
  %p = simd.reduce (i < 2) sum (j < 8) %w[j, i] times %v[j] : (tensor<8x2xi32>, tensor<8xi32>) -> tensor<2xi32>
  %y = simd.map (i < 2) sub(%p[i], %x[i]) times %three : (tensor<2xi32>, tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  func.return %y : tensor<2xi32>
}
