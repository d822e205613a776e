// RUN: descant-opt %s -p 'specialize-shapes{sizes="n=3"}' | filecheck %s

!x = tensor<?x?xf32, #descant.sizes<n, m>>
!positions = tensor<?xi64, #descant.sizes<n>>
func.func @main(%x: !x) -> (tensor<?xf32, #descant.sizes<m * n>>, !positions) {
  size.check "at_most" #descant.sizes<n, 512>
  %flat = graph.reshape %x : (!x) -> tensor<?xf32, #descant.sizes<m * n>>
  %positions = size.iota : !positions
  func.return %flat, %positions : tensor<?xf32, #descant.sizes<m * n>>, !positions
}

// CHECK:      func.func @main(%x: tensor<3x?xf32, #descant.sizes<m>>)
// CHECK-NOT:    size.
// CHECK:        graph.reshape %x : {{.*}} -> tensor<?xf32, #descant.sizes<3 * m>>
// CHECK-NEXT:   graph.constant dense<[0, 1, 2]> : tensor<3xi64>
