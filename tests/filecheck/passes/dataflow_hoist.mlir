// RUN: descant-opt %s -p dataflow-hoist | filecheck %s

// CHECK-LABEL: @through_a_broadcast
// CHECK-NEXT:    %[[ROOT:.*]] = dataflow.map (i < 3) sqrt(%x[i])
// CHECK-NEXT:    %[[SUM:.*]] = dataflow.reduce sum (i < 3) %[[ROOT]][i]
// CHECK-NEXT:    dataflow.map (i < 100) %[[SUM]]
func.func @through_a_broadcast(%x: tensor<3xf32>) -> tensor<100xf32> {
  %wide = dataflow.map (i < 100, j < 3) %x[j] : (tensor<3xf32>) -> tensor<100x3xf32>
  %root = dataflow.map (i < 100, j < 3) sqrt(%wide[i, j]) : (tensor<100x3xf32>) -> tensor<100x3xf32>
  %y = dataflow.reduce (i < 100) sum (j < 3) %root[i, j] : (tensor<100x3xf32>) -> tensor<100xf32>
  func.return %y : tensor<100xf32>
}

// A sum of three equal terms is not one term.
// CHECK-LABEL: @a_reduced_index_stays
// CHECK-NEXT:    dataflow.reduce sum (i < 3) %x
func.func @a_reduced_index_stays(%x: tensor<f32>) -> tensor<f32> {
  %y = dataflow.reduce sum (i < 3) %x : (tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}
