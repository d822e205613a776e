// RUN: DIAGNOSE -p convert-graph-to-dataflow | filecheck %s

// CHECK: node 'mystery': convert-graph-to-dataflow has no pattern for test.op
func.func @f() -> tensor<f32> {
  %y = "test.op"() : () -> tensor<f32> loc("mystery")
  func.return %y : tensor<f32>
}

// -----

// CHECK: node 'best' (TopK): index notation cannot sort
func.func @f(%x: tensor<3xf32>) -> tensor<3xi64> {
  %y = graph.argsort %x : (tensor<3xf32>) -> tensor<3xi64> loc("best"("TopK"))
  func.return %y : tensor<3xi64>
}
