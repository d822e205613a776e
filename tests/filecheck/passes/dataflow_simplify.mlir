// RUN: descant-opt %s -p dataflow-simplify | filecheck %s

// CHECK-LABEL: @negations
// CHECK-NEXT:    %[[P:.*]] = dataflow.map (i < 3) mul(%x[i], %x[0])
func.func @negations(%x: tensor<3xf32>, %w: tensor<3xf32>) -> tensor<3xf32> {
  %zero = dataflow.constant dense<0.0> : tensor<f32>
  %minus = dataflow.map (i < 3) sub(%zero, %x[i]) : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
  %p = dataflow.map (i < 3) mul(%minus[i], %minus[0]) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %q = dataflow.map (i < 3) neg(%p[i]) : (tensor<3xf32>) -> tensor<3xf32>
  // CHECK-NEXT: dataflow.map (i < 3) add(%w[i], %[[P]][i])
  %y = dataflow.map (i < 3) sub(%w[i], %q[i]) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK-LABEL: @commuted
// CHECK-NEXT:    %ab = dataflow.map mul(%a, %b)
// CHECK-NEXT:    dataflow.map div(%ab, %ab)
func.func @commuted(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %ab = dataflow.map mul(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %ba = dataflow.map mul(%b, %a) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %y = dataflow.map div(%ab, %ba) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}
