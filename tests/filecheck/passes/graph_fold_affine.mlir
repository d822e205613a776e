// RUN: descant-opt %s -p graph-fold-affine | filecheck %s

// CHECK:      dense<{{\[\[}}2.0, -2.0], [6.0, -4.0]]>
// CHECK-NEXT: %p = graph.matmul %x
// CHECK-NEXT: dense<-1.0>
// CHECK-NEXT: graph.add %p
// CHECK-NEXT: func.return
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = graph.constant "w" dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %b = graph.constant "b" dense<[0.5, -1.0]> : tensor<2xf32>
  %p = graph.matmul %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %s = graph.sub %p, %b : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %y = graph.div %s, %b : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}
