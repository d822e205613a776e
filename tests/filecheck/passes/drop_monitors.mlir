// RUN: descant-opt %s -p drop-monitors | filecheck %s

// The loss goes, with the op that only it needs. The value that both results read stays.
// CHECK:      func.func @main
// CHECK-NOT:  descant.monitor
// CHECK-NEXT: graph.neg
// CHECK-NEXT: func.return %{{[a-z0-9]+}} : tensor<2xf32>
func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32> {descant.name = "y"}, tensor<2xf32> {descant.name = "loss", descant.monitor}) {
  %y = graph.neg %x : (tensor<2xf32>) -> tensor<2xf32>
  %loss = graph.square %y : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y, %loss : tensor<2xf32>, tensor<2xf32>
}
