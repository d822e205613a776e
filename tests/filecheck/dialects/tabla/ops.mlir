// RUN: ROUNDTRIP

// CHECK: func.func
func.func @f(%w: tensor<4x3xf32>, %x: tensor<3xf32>) {
  // CHECK-NEXT: %mu = tabla.constant "mu" dense<0.5> : tensor<f32>
  %mu = tabla.constant "mu" dense<0.5> : tensor<f32>
  // CHECK-NEXT: %p = tabla.mul (i < 4, j < 3) %w[i, j], %x[j] : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4x3xf32>
  %p = tabla.mul (i < 4, j < 3) %w[i, j], %x[j] : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4x3xf32>
  // CHECK-NEXT: %h = tabla.tree (i < 4) sum (j < 3) %p[i, j] : (tensor<4x3xf32>) -> tensor<4xf32>
  %h = tabla.tree (i < 4) sum (j < 3) %p[i, j] : (tensor<4x3xf32>) -> tensor<4xf32>
  // CHECK-NEXT: %s = tabla.sigmoid %h[2] : (tensor<4xf32>) -> tensor<f32>
  %s = tabla.sigmoid %h[2] : (tensor<4xf32>) -> tensor<f32>
  // CHECK-NEXT: %flag = tabla.ge (i < 4) %h[i], %mu : (tensor<4xf32>, tensor<f32>) -> tensor<4xi1>
  %flag = tabla.ge (i < 4) %h[i], %mu : (tensor<4xf32>, tensor<f32>) -> tensor<4xi1>
  // CHECK-NEXT: %number = tabla.wire (i < 4) %flag[i] : (tensor<4xi1>) -> tensor<4xf32>
  %number = tabla.wire (i < 4) %flag[i] : (tensor<4xi1>) -> tensor<4xf32>
  // CHECK-NEXT: %put = tabla.write %number[0] = %s : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %put = tabla.write %number[0] = %s : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  // CHECK-NEXT: %square = tabla.reshape %put : (tensor<4xf32>) -> tensor<2x2xf32>
  %square = tabla.reshape %put : (tensor<4xf32>) -> tensor<2x2xf32>
  // CHECK-NEXT: %some = tabla.pack %s, %x {picks = #descant.array<dense<[3, 0]> : tensor<2xi32>>} : (tensor<f32>, tensor<3xf32>) -> tensor<2xf32>
  %some = tabla.pack %s, %x {picks = #descant.array<dense<[3, 0]> : tensor<2xi32>>} : (tensor<f32>, tensor<3xf32>) -> tensor<2xf32>
  func.return
}
