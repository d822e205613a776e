// RUN: descant-opt %s -p simd-copy-results | filecheck %s

// The output is sent by a copy. The new v can overwrite v, but the new w needs the old v too.
// CHECK:      %[[SENT:.*]] = simd.map (i < 2) %w[i] :
// CHECK-NEXT: %[[STORED:.*]] = simd.map (i < 2) %b[i] :
// CHECK-NEXT: func.return %[[SENT]], %a, %[[STORED]] :
func.func @main(%v: tensor<2xi32> {descant.role = "state"}, %w: tensor<2xi32> {descant.role = "state"})
    -> (tensor<2xi32>, tensor<2xi32> {descant.role = "state", descant.updates = "v"}, tensor<2xi32> {descant.role = "state", descant.updates = "w"}) {
  %a = simd.map (i < 2) %v[i] offset 1 : (tensor<2xi32>) -> tensor<2xi32>
  %b = simd.map (i < 2) add(%w[i], %v[i]) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  func.return %w, %a, %b : tensor<2xi32>, tensor<2xi32>, tensor<2xi32>
}
