// RUN: DIAGNOSE -p convert-graph-to-dataflow | filecheck %s

// CHECK: node 'mystery': convert-graph-to-dataflow has no pattern for test.op
func.func @f() -> tensor<f32> {
  %y = "test.op"() : () -> tensor<f32> loc("mystery")
  func.return %y : tensor<f32>
}
