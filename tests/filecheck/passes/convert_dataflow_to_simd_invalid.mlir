// RUN: DIAGNOSE -p convert-dataflow-to-simd | filecheck %s

// CHECK: %y (dataflow.map): it computes in floats
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = dataflow.map neg(%x) : (tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

// -----

// CHECK: %y (dataflow.reduce): the machine cannot combine by prod
func.func @main(%x: tensor<3xi32>) -> tensor<i32> {
  %y = dataflow.reduce prod (i < 3) %x[i] : (tensor<3xi32>) -> tensor<i32>
  func.return %y : tensor<i32>
}
