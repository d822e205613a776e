// RUN: DIAGNOSE | filecheck %s

// CHECK: node 'fc1' (Add): the shapes [3] and [2] do not broadcast
func.func @f(%x: tensor<3xf32>, %y: tensor<2xf32>) {
  %0 = graph.add %x, %y : (tensor<3xf32>, tensor<2xf32>) -> tensor<3xf32> loc("fc1"("Add"))
  func.return
}

// -----

// CHECK: %sum (graph.add): the operands must have one type, but are float32 and int32
func.func @f(%x: tensor<3xf32>, %y: tensor<3xi32>) {
  %sum = graph.add %x, %y : (tensor<3xf32>, tensor<3xi32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: graph.sigmoid: it takes floats, not int32
func.func @f(%x: tensor<3xi32>) {
  %0 = graph.sigmoid %x : (tensor<3xi32>) -> tensor<3xi32>
  func.return
}

// -----

// CHECK: the result must be tensor<3xi1>, not tensor<3xf32>
func.func @f(%x: tensor<3xf32>) {
  %0 = graph.gt %x, %x : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: the condition must be boolean, not float32
func.func @f(%x: tensor<3xf32>) {
  %0 = graph.select %x, %x, %x : (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: cannot multiply [2, 3] by [2, 3] as matrices
func.func @f(%x: tensor<2x3xf32>) {
  %0 = graph.matmul %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: cannot reshape [2, 3] to [5]
func.func @f(%x: tensor<2x3xf32>) {
  %0 = graph.reshape %x : (tensor<2x3xf32>) -> tensor<5xf32>
  func.return
}

// -----

// CHECK: [0, 0] is not a permutation of the 2 axes
func.func @f(%x: tensor<2x3xf32>) {
  %0 = graph.transpose %x {perm = array<i64: 0, 0>} : (tensor<2x3xf32>) -> tensor<2x2xf32>
  func.return
}

// -----

// CHECK: cannot broadcast [2, 3] to [3]
func.func @f(%x: tensor<2x3xf32>) {
  %0 = graph.broadcast %x : (tensor<2x3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: elements 1 to 3 lie outside axis 0, of size 3
func.func @f(%x: tensor<3xf32>) {
  %0 = graph.slice %x {starts = array<i64: 1>, strides = array<i64: 2>} : (tensor<3xf32>) -> tensor<2xf32>
  func.return
}

// -----

// CHECK: cannot join [3], [3] along axis 1
func.func @f(%x: tensor<3xf32>) {
  %0 = graph.concat %x, %x {axis = 1} : (tensor<3xf32>, tensor<3xf32>) -> tensor<6xf32>
  func.return
}

// -----

// CHECK: the axes [1] must ascend, and be axes of tensor<3xf32>
func.func @f(%x: tensor<3xf32>) {
  %0 = graph.reduce_sum %x {axes = array<i64: 1>} : (tensor<3xf32>) -> tensor<f32>
  func.return
}
