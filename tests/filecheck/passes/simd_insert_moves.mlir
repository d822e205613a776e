// RUN: descant-opt %s -p 'simd-copy-results,simd-choose-lanes{lanes=4},simd-insert-moves' | filecheck %s

// A sample arrives row-major, and the product wants its columns in rows.
// The memory of the sample has one read port, so the sum takes one operand from a copy.
// CHECK:      %[[COLUMNS:.*]] = simd.map (i < 4, j < 9) %x[i, j] {simd.strides = array<i64: 1, 4>}
// CHECK-NEXT: %p = simd.reduce (i < 4) sum (j < 9, k < 5) %[[COLUMNS]][i, j] times %z[k * 2] {simd.lanes = 0
// CHECK-NEXT: %[[APART:.*]] = simd.map (i < 9) %z[i]
// CHECK-NEXT: %q = simd.map add(%z[0], %[[APART]][1])
func.func @main(%x: tensor<4x9xi32>, %z: tensor<9xi32>) -> (tensor<4xi32>, tensor<i32>) {
  %p = simd.reduce (i < 4) sum (j < 9, k < 5) %x[i, j] times %z[k * 2] : (tensor<4x9xi32>, tensor<9xi32>) -> tensor<4xi32>
  %q = simd.map add(%z[0], %z[1]) : (tensor<9xi32>, tensor<9xi32>) -> tensor<i32>
  func.return %p, %q : tensor<4xi32>, tensor<i32>
}
