// RUN: descant-opt %s -p lower-to-linalg | tee %t | filecheck %s
// RUN: descant-opt -f linalg < %t | filecheck %s --check-prefix=BACK

// CHECK:     builtin.module {
// CHECK:     func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32>
// CHECK:     arith.constant dense<{{.*}}> : tensor<2x2xf32>
// CHECK:     "reduction"
// CHECK:     arith.maximumf
// CHECK-NOT: descant

// BACK: dataflow.reduce (i < x_0, j < 2) sum (k < 2) mul(%x[i, k], %{{.*}}[k, j])
// BACK: dataflow.map (i < x_0, j < 2) max(
!rows = tensor<?x2xf32, #descant.sizes<n>>
func.func @layer(%x: !rows) -> !rows {
  %w = graph.constant "w" dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %p = graph.matmul %x, %w {descant.node = "fc"} : (!rows, tensor<2x2xf32>) -> !rows
  %y = graph.relu %p : (!rows) -> !rows
  func.return %y : !rows
}
