// RUN: VERIFY -p convert-graph-to-cpu --allow-unregistered-dialect

func.func @unknown(%x: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error@below {{convert-graph-to-cpu has no pattern for other.op}}
  %y = "other.op"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}
