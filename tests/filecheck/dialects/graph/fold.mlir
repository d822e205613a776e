// RUN: descant-opt %s -p canonicalize | filecheck %s

// CHECK-LABEL: @constants
// CHECK-NEXT:    %sum = graph.constant dense<[4.0, 6.0]> : tensor<2xf32>
// CHECK-NEXT:    func.return %sum
func.func @constants() -> tensor<2xf32> {
  %a = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %sum = graph.reduce_sum %a {axes = array<i64: 0>} : (tensor<2x2xf32>) -> tensor<2xf32>
  func.return %sum : tensor<2xf32>
}

// A weight keeps its name, so that it can still be trained or replaced.
// CHECK-LABEL: @weights
// CHECK-NEXT:    graph.constant "mu"
// CHECK-NEXT:    graph.mul
func.func @weights(%x: tensor<f32>) -> tensor<f32> {
  %mu = graph.constant "mu" dense<1.0> : tensor<f32>
  %y = graph.mul %mu, %x : (tensor<f32>, tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

// CHECK-LABEL: @identities
// CHECK-NEXT:    func.return %x
func.func @identities(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %one = graph.constant dense<1.0> : tensor<3xf32>
  %0 = graph.mul %one, %x : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = graph.transpose %0 {perm = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %2 = graph.transpose %1 {perm = array<i64: 1, 0>} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %3 = graph.reshape %2 : (tensor<2x3xf32>) -> tensor<6xf32>
  %4 = graph.reshape %3 : (tensor<6xf32>) -> tensor<2x3xf32>
  func.return %4 : tensor<2x3xf32>
}

// Adding zero turns -0.0 into 0.0, and this product also broadcasts.
// CHECK-LABEL: @not_identities
// CHECK:         graph.add
// CHECK:         graph.mul
func.func @not_identities(%x: tensor<f32>) -> tensor<3xf32> {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %one = graph.constant dense<1.0> : tensor<3xf32>
  %0 = graph.add %x, %zero : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %1 = graph.mul %0, %one : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
  func.return %1 : tensor<3xf32>
}
