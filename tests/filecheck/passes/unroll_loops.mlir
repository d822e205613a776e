// RUN: descant-opt %s -p unroll-loops | filecheck %s
// RUN: descant-opt %s -p 'unroll-loops{max-ops=9}' --verify-diagnostics | filecheck %s --check-prefix LIMIT

func.func @main(%x: tensor<2xf32>, %first: tensor<f32>) -> tensor<f32> {
  %w = graph.constant "w" dense<0.5> : tensor<f32>
  %last = flow.scan %first, %x, %w attributes {states = 1 : i64, sequences = 1 : i64}
      : (tensor<f32>, tensor<2xf32>, tensor<f32>) -> tensor<f32> {
  ^bb0(%total: tensor<f32>, %row: tensor<f32>, %factor: tensor<f32>):
    %kept = graph.mul %total, %factor : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %next = graph.add %kept, %row : (tensor<f32>, tensor<f32>) -> tensor<f32>
    flow.yield %next : tensor<f32>
  }
  func.return %last : tensor<f32>
}

// CHECK-NOT: flow.
// CHECK:     [[KEPT:%.*]] = graph.mul %first, %w
// CHECK:     [[NEXT:%.*]] = graph.add [[KEPT]],
// CHECK:     graph.mul [[NEXT]], %w
// CHECK:     graph.add
// CHECK-NOT: graph.add

// LIMIT: %last (flow.scan): unrolled, the model comes to about 14 ops; the limit is 9
