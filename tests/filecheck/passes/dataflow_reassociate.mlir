// RUN: descant-opt %s -p dataflow-reassociate | filecheck %s

// CHECK-LABEL: @scalars_first
// CHECK-NEXT:    %[[BOTH:.*]] = dataflow.map mul(%mu, %e)
// CHECK-NEXT:    dataflow.map (i < 54) mul(%[[BOTH]], %x[i])
func.func @scalars_first(%mu: tensor<f32>, %e: tensor<f32>, %x: tensor<54xf32>) -> tensor<54xf32> {
  %g = dataflow.map (i < 54) mul(%e, %x[i]) : (tensor<f32>, tensor<54xf32>) -> tensor<54xf32>
  %y = dataflow.map (i < 54) mul(%mu, %g[i]) : (tensor<f32>, tensor<54xf32>) -> tensor<54xf32>
  func.return %y : tensor<54xf32>
}

// CHECK-LABEL: @out_of_a_sum
// CHECK-NEXT:    %[[SUM:.*]] = dataflow.reduce sum (i < 9) %x[i]
// CHECK-NEXT:    dataflow.map (i < 4) mul(%c[i], %[[SUM]])
func.func @out_of_a_sum(%c: tensor<4xf32>, %x: tensor<9xf32>) -> tensor<4xf32> {
  %y = dataflow.reduce (i < 4) sum (j < 9) mul(%c[i], %x[j]) : (tensor<4xf32>, tensor<9xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// The inner product is needed anyway, so regrouping would save nothing.
// CHECK-LABEL: @shared
// CHECK-NEXT:    %g = dataflow.map (i < 54) mul(%e, %x[i])
// CHECK-NEXT:    %y = dataflow.map (i < 54) mul(%e, %g[i])
func.func @shared(%e: tensor<f32>, %x: tensor<54xf32>) -> (tensor<54xf32>, tensor<54xf32>) {
  %g = dataflow.map (i < 54) mul(%e, %x[i]) : (tensor<f32>, tensor<54xf32>) -> tensor<54xf32>
  %y = dataflow.map (i < 54) mul(%e, %g[i]) : (tensor<f32>, tensor<54xf32>) -> tensor<54xf32>
  func.return %g, %y : tensor<54xf32>, tensor<54xf32>
}
