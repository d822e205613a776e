// RUN: descant-opt %s -p 'split-tables{over=1000}' | filecheck %s

// CHECK:     graph.constant "table[0:50]" {{.*}} tensor<50x4xf32>
// CHECK:     graph.gather
// CHECK:     graph.constant "table[50:100]"
// CHECK:     graph.gather
// CHECK:     graph.select
// CHECK-NOT: "table"
func.func @main(%rows: tensor<3xi64>) -> tensor<3x4xf32> {
  %table = graph.constant "table" dense<1.0> : tensor<100x4xf32>
  %y = graph.gather %table, %rows {axis = 0 : i64} : (tensor<100x4xf32>, tensor<3xi64>) -> tensor<3x4xf32>
  func.return %y : tensor<3x4xf32>
}
