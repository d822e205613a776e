// RUN: descant-opt %s -p sink-constants | filecheck %s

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

// CHECK:      func.func
// CHECK-NEXT:   flow.scan %first, %x attributes
// CHECK-NEXT:   ^bb0(%total: tensor<f32>, %row: tensor<f32>):
// CHECK-NEXT:     %w = graph.constant "w"
// CHECK-NEXT:     graph.mul %total, %w
