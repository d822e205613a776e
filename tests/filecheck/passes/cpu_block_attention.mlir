// RUN: descant-opt %s -p 'cpu-block-attention{block_size=12}' | filecheck %s

func.func @main(%q: tensor<2x8x4xf32>, %k: tensor<2x4x6xf32>, %v: tensor<2x6x4xf32>) -> tensor<2x8x4xf32> {
  %scores = graph.matmul %q, %k : (tensor<2x8x4xf32>, tensor<2x4x6xf32>) -> tensor<2x8x6xf32>
  %p = graph.softmax %scores {axis = 2 : i64} : (tensor<2x8x6xf32>) -> tensor<2x8x6xf32>
  %y = graph.matmul %p, %v : (tensor<2x8x6xf32>, tensor<2x6x4xf32>) -> tensor<2x8x4xf32>
  func.return %y : tensor<2x8x4xf32>
}

// CHECK-COUNT-2: graph.softmax {{.*}} -> tensor<1x8x6xf32>
// CHECK-NOT:     graph.softmax
// CHECK:         graph.concat {{.*}} -> tensor<2x8x4xf32>
