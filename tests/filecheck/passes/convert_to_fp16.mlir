// RUN: descant-opt %s -p 'convert-to-fp16{skip=div}' | filecheck %s

// CHECK:      graph.cast %x : (tensor<1x2xf32>) -> tensor<1x2xf16>
// CHECK:      %p = graph.matmul {{.*}} -> tensor<1x2xf16>
// CHECK-NOT:  graph.cast
// CHECK:      %s = graph.sub %p
// CHECK-NEXT: graph.cast %s
// CHECK-NEXT: graph.div {{.*}} -> tensor<1x2xf32>
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = graph.constant "w" dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %b = graph.constant "b" dense<[0.5, -1.0]> : tensor<2xf32>
  %p = graph.matmul %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %s = graph.sub %p, %b : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %y = graph.div %s, %b : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}
