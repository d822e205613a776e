// RUN: descant-opt %s -p prepare-fixed-point | filecheck %s

// A reciprocal is taken once, however many elements it divides.
// CHECK:      %[[QUARTER:.*]] = dataflow.constant dense<0.25>
// CHECK-NEXT: %[[A:.*]] = dataflow.map (i < 2) mul(%x[i], %[[QUARTER]])
// CHECK-NEXT: %[[ONE:.*]] = dataflow.constant dense<1.0>
// CHECK-NEXT: %[[INVERSE:.*]] = dataflow.map div(%[[ONE]], %z)
// CHECK-NEXT: %[[B:.*]] = dataflow.map (i < 2) mul(%[[A]][i], %[[INVERSE]])
// CHECK-NEXT: %[[TERMS:.*]] = dataflow.map (i < 2) mul(%[[B]][i], %[[B]][i])
// CHECK-NEXT: dataflow.reduce sum (i < 2) %[[TERMS]][i]
func.func @main(%x: tensor<2xf32>, %z: tensor<f32>) -> tensor<f32> {
  %c = dataflow.constant dense<4.0> : tensor<f32>
  %a = dataflow.map (i < 2) div(%x[i], %c) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %b = dataflow.map (i < 2) div(%a[i], %z) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %y = dataflow.reduce sum (i < 2) square(%b[i]) : (tensor<2xf32>) -> tensor<f32>
  func.return %y : tensor<f32>
}
