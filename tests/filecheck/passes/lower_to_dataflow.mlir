// RUN: descant-opt %s -p lower-to-dataflow | filecheck %s
// RUN: descant-opt %s -p 'partition,lower-to-dataflow' | filecheck %s
// RUN: descant-opt %s -p 'lower-to-dataflow{optimize=0}' | filecheck %s --check-prefix=AS-WRITTEN

// The two equal products become one, unless the program is kept as it is written.
// CHECK-NOT: {{graph\.|func\.call}}
// CHECK:     dataflow.reduce
// CHECK-NOT: {{dataflow.reduce|graph\.}}
// AS-WRITTEN-COUNT-2: dataflow.reduce
func.func @main(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %w = graph.constant "w" dense<2.0> : tensor<8x8xf32>
  %a = graph.matmul %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %b = graph.matmul %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %y = graph.sub %a, %b : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}
