// RUN: descant-opt %s -p fold-weights | filecheck %s

// CHECK-LABEL: @main
// CHECK-NEXT:    %scaled = dataflow.constant "scaled" dense<[6.0, 3.0]>
// CHECK-NEXT:    dataflow.map (i < 2) mul(%scaled[i], %x)
func.func @main(%x: tensor<f32>) -> tensor<2xf32> {
  %w = dataflow.constant "w" dense<[1.0, 2.0]> : tensor<2xf32>
  %three = dataflow.constant dense<3.0> : tensor<f32>
  %back = dataflow.map (i < 2) %w[1 - i] : (tensor<2xf32>) -> tensor<2xf32>
  %scaled = dataflow.map (i < 2) mul(%back[i], %three) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  %y = dataflow.map (i < 2) mul(%scaled[i], %x) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}
