// RUN: descant-opt %s -p 'simd-choose-lanes,simd-schedule' | filecheck %s

// The update waits until the old w has been read. It then fills the wait for a.
// CHECK:      %a =
// CHECK-NEXT: %new =
// CHECK-NEXT: %b =
func.func @main(%w: tensor<i32> {descant.role = "state"}) -> (tensor<i32>, tensor<i32> {descant.role = "state", descant.updates = "w"}) {
  %new = simd.map %w offset 1 : (tensor<i32>) -> tensor<i32>
  %a = simd.map %w shift 1 : (tensor<i32>) -> tensor<i32>
  %b = simd.map %a shift 1 : (tensor<i32>) -> tensor<i32>
  func.return %b, %new : tensor<i32>, tensor<i32>
}
