// RUN: descant-opt %s -p 'lower-to-simd{lanes=4}' | filecheck %s

// CHECK:      simd.machine = {lanes = 4 : i64
// CHECK-NEXT: simd.reduce (i < 1, j < 8) sum (k < 6) %x[i, k] times %w[k, j] clamp 0 to 2147483647 {simd.lanes = 1
// CHECK-NEXT: simd.memory = "output", simd.address = 0
// CHECK-NEXT: func.return
func.func @main(%x: tensor<1x6xi32>, %w: tensor<6x8xi32> {descant.role = "state"}) -> tensor<1x8xi32> {
  %p = graph.matmul %x, %w : (tensor<1x6xi32>, tensor<6x8xi32>) -> tensor<1x8xi32>
  %y = graph.relu %p : (tensor<1x8xi32>) -> tensor<1x8xi32>
  func.return %y : tensor<1x8xi32>
}
