// RUN: descant-opt %s -p convert-graph-to-dataflow | filecheck %s

// CHECK-LABEL: @layer
func.func @layer(%x: tensor<5x2x3xf32>, %w: tensor<3x4xf32>, %b: tensor<1x4xf32>) -> tensor<2xf32> {
  // CHECK-NEXT: %p = dataflow.reduce (i < 5, j < 2, k < 4) sum (l < 3) mul(%x[i, j, l], %w[l, k])
  %p = graph.matmul %x, %w : (tensor<5x2x3xf32>, tensor<3x4xf32>) -> tensor<5x2x4xf32>
  // CHECK-NEXT: %s = dataflow.map (i < 5, j < 2, k < 4) add(%p[i, j, k], %b[0, k])
  %s = graph.add %p, %b : (tensor<5x2x4xf32>, tensor<1x4xf32>) -> tensor<5x2x4xf32>
  // Every new op keeps the node's name, and only the last takes the tensor's.
  // CHECK-NEXT: %[[ZERO:.*]] = dataflow.constant dense<0.0> : tensor<f32> {descant.node = "act", descant.operator = "Relu"}
  // CHECK-NEXT: %[[R:.*]] = dataflow.map (i < 5, j < 2, k < 4) max(%s[i, j, k], %[[ZERO]]) {descant.node = "act", descant.operator = "Relu", descant.tensor = "r:0"}
  %r = graph.relu %s {descant.node = "act", descant.operator = "Relu", descant.tensor = "r:0"} : (tensor<5x2x4xf32>) -> tensor<5x2x4xf32>
  // CHECK-NEXT: %y = dataflow.reduce (i < 2) min (j < 5, k < 4) %[[R]][j, i, k]
  %y = graph.reduce_min %r {axes = array<i64: 0, 2>} : (tensor<5x2x4xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @movement
func.func @movement(%x: tensor<2x3x4xf32>) -> tensor<2x5xf32> {
  // CHECK-NEXT: %t = dataflow.map (i < 4, j < 2, k < 3) %x[j, k, i]
  %t = graph.transpose %x {perm = array<i64: 2, 0, 1>} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  // CHECK-NEXT: %r = dataflow.reshape %t
  %r = graph.reshape %t : (tensor<4x2x3xf32>) -> tensor<24xf32>
  // CHECK-NEXT: %s = dataflow.map (i < 2) %r[i * 3 + 5]
  %s = graph.slice %r {starts = array<i64: 5>, strides = array<i64: 3>} : (tensor<24xf32>) -> tensor<2xf32>
  // CHECK-NEXT: %[[ROOM:.*]] = dataflow.constant dense<0.0> : tensor<26xf32>
  // CHECK-NEXT: %[[HALF:.*]] = dataflow.write (i < 2) %[[ROOM]][i] = %s[i]
  // CHECK-NEXT: dataflow.write (i < 24) %[[HALF]][i + 2] = %r[i]
  %c = graph.concat %s, %r {axis = 0} : (tensor<2xf32>, tensor<24xf32>) -> tensor<26xf32>
  %e = graph.slice %c {starts = array<i64: 0>, strides = array<i64: 1>} : (tensor<26xf32>) -> tensor<5xf32>
  // CHECK: %y = dataflow.map (i < 2, j < 5) %e[j]
  %y = graph.broadcast %e : (tensor<5xf32>) -> tensor<2x5xf32>
  func.return %y : tensor<2x5xf32>
}

// CHECK-LABEL: @convolution
// CHECK:         %[[PADDED:.*]] = dataflow.write (i < 1, j < 4, k < 5) %{{.*}}[i, j, k + 1] = %x[i, j, k]
// CHECK-NEXT:    dataflow.reduce (i < 1, j < 2, k < 3, l < 3) sum (m < 2, n < 3) mul(%w[j * 3 + k, m, n], %[[PADDED]][i, j * 2 + m, l * 2 + n])
// CHECK-NEXT:    dataflow.reshape
func.func @convolution(%x: tensor<1x4x5xf32>, %w: tensor<6x2x3xf32>) -> tensor<1x6x3xf32> {
  %y = graph.conv %x, %w {groups = 2, strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 1, 1>}
         : (tensor<1x4x5xf32>, tensor<6x2x3xf32>) -> tensor<1x6x3xf32>
  func.return %y : tensor<1x6x3xf32>
}

// CHECK-LABEL: @indexing
// CHECK:         %[[ROWS:.*]] = dataflow.constant dense<[3, 0]>
// CHECK-NEXT:    %[[FOUND:.*]] = dataflow.map (i < 2, j < 8) %table[%[[ROWS]][i], j]
// CHECK:         dataflow.write (i < 2, j < 8) %table[%{{.*}}[i], j] = sum %[[FOUND]][i, j]
func.func @indexing(%table: tensor<4x8xf32>, %rows: tensor<2xi32>) -> tensor<4x8xf32> {
  %k = graph.constant dense<[-1, 0]> : tensor<2xi64>
  %found = graph.gather %table, %k {axis = 0} : (tensor<4x8xf32>, tensor<2xi64>) -> tensor<2x8xf32>
  %y = graph.scatter %table, %rows, %found {combiner = "sum"}
         : (tensor<4x8xf32>, tensor<2xi32>, tensor<2x8xf32>) -> tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}
