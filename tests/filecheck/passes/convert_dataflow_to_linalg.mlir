// RUN: descant-opt %s --split-input-file --verify-diagnostics -p convert-dataflow-to-linalg | filecheck %s

// Offsets and strides go into a slice, and the rest of a subscript into the map.
// CHECK-LABEL: @product(%w: tensor<4x3xf32>, %x: tensor<7xf32>)
// CHECK:      %[[ZEROS:.*]] = linalg.fill
// CHECK-NEXT: %[[ODD:.*]] = tensor.extract_slice %x[1] [3] [2]
// CHECK-NEXT: linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"]}
// CHECK-SAME: ins(%w, %[[ODD]] : {{.*}}) outs(%[[ZEROS]] :
// CHECK:      arith.mulf
// CHECK-NEXT: arith.addf
func.func @product(%w: tensor<4x3xf32>, %x: tensor<7xf32>) -> tensor<4xf32> {
  %y = dataflow.reduce (i < 4) sum (j < 3) mul(%w[i, j], %x[2 * j + 1]) : (tensor<4x3xf32>, tensor<7xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// The ports keep their sign, and the ops say it. A read that runs backward is an extract.
// CHECK-LABEL: @unsigned(%x: tensor<4xui8>) -> tensor<4xui8>
// CHECK: tensor.bitcast %x : tensor<4xui8> to tensor<4xi8>
// CHECK: tensor.extract
// CHECK: arith.maxui
// CHECK: tensor.bitcast {{.*}} to tensor<4xui8>
func.func @unsigned(%x: tensor<4xui8>) -> tensor<4xui8> {
  %y = dataflow.map (i < 4) max(%x[i], %x[3 - i]) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
  func.return %y : tensor<4xui8>
}

// -----

// Only the index that reads positions becomes a loop.
// CHECK-LABEL: @scatter(
// CHECK:     scf.for
// CHECK-NOT: scf.for
// CHECK:     tensor.insert_slice {{.*}} [1, 8] [1, 1]
func.func @scatter(%t: tensor<5x8xf32>, %k: tensor<3xi64>, %x: tensor<3x8xf32>) -> tensor<5x8xf32> {
  %y = dataflow.write (i < 3, j < 8) %t[%k[i], j] = sum %x[i, j] : (tensor<5x8xf32>, tensor<3xi64>, tensor<3x8xf32>) -> tensor<5x8xf32>
  func.return %y : tensor<5x8xf32>
}

// -----

// CHECK-LABEL: @open(%x: tensor<?x6xf32>) -> tensor<?x3xf32>
// CHECK: tensor.dim %x
// CHECK: cf.assert {{.*}}, "the size n must be at most 9"
// CHECK: tensor.collapse_shape %x {{.*}} into tensor<?xf32>
// CHECK: tensor.expand_shape {{.*}} output_shape [%{{.*}}, 3]
func.func @open(%x: tensor<?x6xf32, #descant.sizes<n>>) -> tensor<?x3xf32, #descant.sizes<2 * n>> {
  size.check "at_most" #descant.sizes<n, 9>
  %y = dataflow.reshape %x : (tensor<?x6xf32, #descant.sizes<n>>) -> tensor<?x3xf32, #descant.sizes<2 * n>>
  func.return %y : tensor<?x3xf32, #descant.sizes<2 * n>>
}

// -----

func.func @too_early(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{has no pattern for graph.relu}}
  %y = graph.relu %x : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}
