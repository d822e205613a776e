// RUN: descant-opt %s -p canonicalize | filecheck %s

!f = tensor<3xf32>
!i = tensor<3xi32>

// CHECK-LABEL: @idempotent
// CHECK-NEXT:    %a = graph.abs %x
// CHECK-NEXT:    %c = graph.relu %a
// CHECK-NEXT:    func.return %c
func.func @idempotent(%x: !f) -> !f {
  %a = graph.abs %x : (!f) -> !f
  %b = graph.abs %a : (!f) -> !f
  %c = graph.relu %b : (!f) -> !f
  %d = graph.relu %c : (!f) -> !f
  %e = graph.max %d, %d : (!f, !f) -> !f
  func.return %e : !f
}

// CHECK-LABEL: @integers
// CHECK-NOT:     graph.{{sub|mul|add}}
// CHECK:         func.return %x
func.func @integers(%x: !i, %y: !i) -> !i {
  %zero = graph.sub %y, %y : (!i, !i) -> !i
  %product = graph.mul %y, %zero : (!i, !i) -> !i
  %sum = graph.add %x, %product : (!i, !i) -> !i
  func.return %sum : !i
}

// For an infinity these give NaN, so they stay.
// CHECK-LABEL: @floats
// CHECK:         graph.sub %x, %x
// CHECK-NEXT:    graph.mul
func.func @floats(%x: !f) -> (!f, !f) {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %a = graph.sub %x, %x : (!f, !f) -> !f
  %b = graph.mul %x, %zero : (!f, tensor<f32>) -> !f
  func.return %a, %b : !f, !f
}

// CHECK-LABEL: @two_results
// CHECK-DAG:     graph.constant dense<[5.0, 2.0]>
// CHECK-DAG:     graph.constant dense<[1, 0]>
// CHECK-NOT:     graph.top_k
func.func @two_results() -> (tensor<2xf32>, tensor<2xi64>) {
  %x = graph.constant dense<[2.0, 5.0, 2.0]> : !f
  %v, %i = graph.top_k %x {k = 2} : (!f) -> (tensor<2xf32>, tensor<2xi64>)
  func.return %v, %i : tensor<2xf32>, tensor<2xi64>
}
