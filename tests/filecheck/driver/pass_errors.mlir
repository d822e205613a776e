// RUN: VERIFY -p lower-to-tabla

// Each op that is refused has its own error, on the line of the op that it was lowered from.
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  // expected-error@below {{TABLA has no tanh}}
  %a = graph.tanh %x : (tensor<f32>) -> tensor<f32>
  %b = graph.neg %a : (tensor<f32>) -> tensor<f32>
  // expected-error-re@below {{%c ({{.*}}): TABLA has no exp}}
  %c = graph.exp %b : (tensor<f32>) -> tensor<f32>
  func.return %c : tensor<f32>
}
