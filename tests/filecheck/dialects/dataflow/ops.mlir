// RUN: ROUNDTRIP

// CHECK: func.func
func.func @f(%w: tensor<4x3xf32>, %x: tensor<3xf32>, %rows: tensor<2xi64>) {
  // CHECK-NEXT: %two = dataflow.constant dense<2.0> : tensor<f32>
  %two = dataflow.constant dense<2.0> : tensor<f32>
  // CHECK-NEXT: %y = dataflow.reduce (i < 4) sum (j < 3) mul(%w[i, j], %x[j]) : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4xf32>
  %y = dataflow.reduce (i < 4) sum (j < 3) mul(%w[i, j], %x[j]) : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4xf32>
  // CHECK-NEXT: %top = dataflow.reduce max (i < 4, j < 3) %w[i, j] : (tensor<4x3xf32>) -> tensor<f32>
  %top = dataflow.reduce max (i < 4, j < 3) %w[i, j] : (tensor<4x3xf32>) -> tensor<f32>
  // CHECK-NEXT: %half = dataflow.map div(%top, %two) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %half = dataflow.map div(%top, %two) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: %back = dataflow.map (i < 2) %y[i * -2 + 3] : (tensor<4xf32>) -> tensor<2xf32>
  %back = dataflow.map (n < 2) %y[3 - 2 * n] : (tensor<4xf32>) -> tensor<2xf32>
  // CHECK-NEXT: %flat = dataflow.map (i < 11) %w[(i + 1) floordiv 3, (i + 1) mod 3] : (tensor<4x3xf32>) -> tensor<11xf32>
  %flat = dataflow.map (i < 11) %w[(i + 1) floordiv 3, (i + 1) mod 3] : (tensor<4x3xf32>) -> tensor<11xf32>
  // CHECK-NEXT: %found = dataflow.map (i < 2, j < 3) add(%w[%rows[i], j], %x[j]) : (tensor<4x3xf32>, tensor<2xi64>, tensor<3xf32>) -> tensor<2x3xf32>
  %found = dataflow.map (i < 2, j < 3) add(%w[%rows[i], j], %x[j]) : (tensor<4x3xf32>, tensor<2xi64>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: %put = dataflow.write (i < 3) %y[i + 1] = %x[i] : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  %put = dataflow.write (i < 3) %y[i + 1] = %x[i] : (tensor<4xf32>, tensor<3xf32>) -> tensor<4xf32>
  // CHECK-NEXT: %square = dataflow.reshape %put : (tensor<4xf32>) -> tensor<2x2xf32>
  %square = dataflow.reshape %put : (tensor<4xf32>) -> tensor<2x2xf32>
  func.return
}
