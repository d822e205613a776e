// RUN: descant-opt %s -p lower-to-tabla | filecheck %s
// RUN: descant-opt %s -p 'partition,lower-to-tabla' | filecheck %s
// RUN: descant-opt %s -p 'lower-to-tabla{optimize=0}' | filecheck %s --check-prefix=AS-WRITTEN

// The two equal products become one, unless the program is kept as it is written.
// CHECK-NOT: {{graph\.|func\.call}}
// CHECK:     tabla.tree
// CHECK-NOT: {{tabla.tree|graph\.}}
// AS-WRITTEN-COUNT-2: tabla.tree
func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %w = graph.constant "w" dense<2.0> : tensor<8x8xf32>
  %a = graph.matmul %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %b = graph.matmul %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %y = graph.sub %a, %b : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}
