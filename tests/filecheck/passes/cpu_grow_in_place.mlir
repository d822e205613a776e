// RUN: descant-opt %s -p cpu-grow-in-place | filecheck %s

!old = tensor<?x4xf32, #descant.sizes<past>>
!new = tensor<?x4xf32, #descant.sizes<past + 1>>
func.func @main(%x: tensor<1x4xf32>, %cache: !old {descant.role = "state"})
    -> (tensor<4xf32>, !new {descant.role = "state", descant.updates = "cache"}) {
  %longer = graph.concat %cache, %x {axis = 0 : i64} : (!old, tensor<1x4xf32>) -> !new
  %sum = graph.reduce_sum %longer {axes = array<i64: 0>} : (!new) -> tensor<4xf32>
  func.return %sum, %longer : tensor<4xf32>, !new
}

// CHECK:      %cache: tensor<?x4xf32, #descant.sizes<past_capacity>>
// CHECK-SAME:   tensor<?x0xi1, #descant.sizes<past>> {descant.name = "past_length"
// CHECK-NEXT:   [[BUFFER:%.*]] = dataflow.write (i < 1, j < 4) %cache[i + {past}, j] = %x[i, j]
// CHECK-NEXT:   [[FILLED:%.*]] = graph.slice [[BUFFER]] {{.*}} -> tensor<?x4xf32, #descant.sizes<past + 1>>
// CHECK-NEXT:   %sum = graph.reduce_sum [[FILLED]]
// CHECK-NEXT:   func.return %sum, [[BUFFER]]
