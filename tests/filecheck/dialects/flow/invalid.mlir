// RUN: descant-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{the condition must be a tensor<i1>}}
  flow.if %x : (tensor<3xf32>) -> () {
    flow.yield
  } else {
    flow.yield
  }
  func.return
}

// -----

func.func @f(%x: tensor<i1>) {
  // expected-error@+1 {{its body must yield (tensor<i1>), not ()}}
  %y = flow.while %x : (tensor<i1>) -> tensor<i1> {
  ^bb0(%going: tensor<i1>):
    flow.yield
  }
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{its body must take (tensor<f32>), not (tensor<3xf32>)}}
  flow.scan %x attributes {states = 0 : i64, sequences = 1 : i64} : (tensor<3xf32>) -> () {
  ^bb0(%row: tensor<3xf32>):
    flow.yield
  }
  func.return
}
