// RUN: descant-opt %s -p 'lower-to-cpu{target=portable}' | filecheck %s
// RUN: descant-opt %s -p 'partition,lower-to-cpu' | filecheck %s

// The two equal products become one, with packed weights.
// CHECK-NOT: {{graph\.|func\.call}}
// CHECK:     cpu.contract
// CHECK-NOT: {{cpu.contract|graph\.}}
func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %w = graph.constant "w" dense<2.0> : tensor<8x8xf32>
  %a = graph.matmul %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %b = graph.matmul %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %y = graph.sub %a, %b : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}
