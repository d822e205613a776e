// RUN: descant-opt %s -p cse | filecheck %s

// CHECK-LABEL: @commuted
// CHECK-NEXT:    %a = graph.add %x, %y
// CHECK-NEXT:    %c = graph.sub %x, %y
// CHECK-NEXT:    %d = graph.sub %y, %x
// CHECK-NEXT:    func.return %a, %a, %c, %d
!t = tensor<3xf32>
func.func @commuted(%x: !t, %y: !t) -> (!t, !t, !t, !t) {
  %a = graph.add %x, %y : (!t, !t) -> !t
  %b = graph.add %y, %x : (!t, !t) -> !t
  %c = graph.sub %x, %y : (!t, !t) -> !t
  %d = graph.sub %y, %x : (!t, !t) -> !t
  func.return %a, %b, %c, %d : !t, !t, !t, !t
}

// The user's names do not keep two ops apart, and an op may have several results.
// CHECK-LABEL: @named
// CHECK-NEXT:    %v, %i = graph.top_k %x
// CHECK-NEXT:    func.return %v, %i
func.func @named(%x: !t) -> (tensor<2xf32>, tensor<2xi64>) {
  %v, %i = graph.top_k %x {k = 2, descant.node = "first"} : (!t) -> (tensor<2xf32>, tensor<2xi64>)
  %w, %j = graph.top_k %x {k = 2, descant.node = "second"} : (!t) -> (tensor<2xf32>, tensor<2xi64>)
  func.return %v, %j : tensor<2xf32>, tensor<2xi64>
}
