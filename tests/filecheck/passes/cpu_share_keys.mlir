// RUN: descant-opt %s -p cpu-share-keys | filecheck %s

func.func @main(%q: tensor<1x6x2x4xf32>, %k: tensor<1x2x1x5x4xf32>) -> tensor<1x6x2x5xf32> {
  %copies = graph.broadcast %k : (tensor<1x2x1x5x4xf32>) -> tensor<1x2x3x5x4xf32>
  %heads = graph.reshape %copies : (tensor<1x2x3x5x4xf32>) -> tensor<1x6x5x4xf32>
  %flat = graph.reshape %heads : (tensor<1x6x5x4xf32>) -> tensor<6x5x4xf32>
  %turned = graph.transpose %flat {perm = array<i64: 0, 2, 1>} : (tensor<6x5x4xf32>) -> tensor<6x4x5xf32>
  %keys = graph.reshape %turned : (tensor<6x4x5xf32>) -> tensor<1x6x4x5xf32>
  %half = graph.constant dense<0.5> : tensor<f32>
  %scaled = graph.mul %keys, %half : (tensor<1x6x4x5xf32>, tensor<f32>) -> tensor<1x6x4x5xf32>
  %y = graph.matmul %q, %scaled : (tensor<1x6x2x4xf32>, tensor<1x6x4x5xf32>) -> tensor<1x6x2x5xf32>
  func.return %y : tensor<1x6x2x5xf32>
}

// CHECK-NOT: graph.broadcast
// CHECK:     graph.mul %q, %half
// CHECK:     graph.matmul {{.*}} : (tensor<1x2x6x4xf32>, tensor<1x2x4x5xf32>) -> tensor<1x2x6x5xf32>
