// RUN: descant-opt %s -p 'simd-copy-results,simd-choose-lanes{lanes=4},simd-choose-memories,simd-place-buffers' | filecheck %s
// RUN: not descant-opt %s -p 'simd-copy-results,simd-choose-lanes{lanes=4 scratch_rows=3},simd-choose-memories,simd-place-buffers' 2>&1 | filecheck %s --check-prefix=SMALL

// Each tensor starts a row, and c takes the place of a.
// CHECK:      weight_rows = 1024 : i64, scratch_rows = 512
// CHECK-NEXT: %a = {{.*}} simd.address = 0 : i64}
// CHECK-NEXT: %b = {{.*}} simd.address = 8 : i64}
// CHECK-NEXT: %c = {{.*}} simd.address = 0 : i64}
// SMALL: the model does not fit: it needs scratch_rows=4, and a machine of 4 lanes has 3
func.func @main(%x: tensor<6xi32>) -> tensor<6xi32> {
  %a = simd.map (i < 6) %x[i] shift 1 : (tensor<6xi32>) -> tensor<6xi32>
  %b = simd.map (i < 6) %a[i] shift 1 : (tensor<6xi32>) -> tensor<6xi32>
  %c = simd.map (i < 6) %b[i] shift 1 : (tensor<6xi32>) -> tensor<6xi32>
  func.return %c : tensor<6xi32>
}
