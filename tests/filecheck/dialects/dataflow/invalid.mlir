// RUN: DIAGNOSE | filecheck %s

// CHECK: the subscript i + 1 reaches 3, outside axis 0 of tensor<3xf32>
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3) %x[i + 1] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: reaches -1, outside axis 0
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3) %x[1 - i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: a subscript may only divide by a positive constant
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3) %x[i mod 0] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: a subscript multiplies and divides by constants
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3) %x[i * i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: 'j' is not one of this op's indices
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3) %x[j] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: the index 'i' is declared twice
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3, i < 3) %x[i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: tensor<3xf32> takes 1 subscripts, not 2
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3) %x[i, i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: the result must be tensor<2xf32>, not tensor<3xf32>
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 2) %x[i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: 'frob' is not a function
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3) frob(%x[i]) : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: add takes 2 operands, not 1
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3) add(%x[i]) : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: a subscript that is read from a tensor must be an integer
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.map (i < 3) %x[%x[i]] : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: 'median' is not one of sum, prod, max, min
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.reduce median (i < 3) %x[i] : (tensor<3xf32>) -> tensor<f32>
  func.return
}

// -----

// CHECK: 0 indices are kept, so the result is no tensor<3xf32>
func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.reduce sum (i < 3) %x[i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: cannot write int32 into a tensor of float32
func.func @f(%x: tensor<3xf32>, %y: tensor<i32>) {
  %0 = dataflow.write %x[0] = %y : (tensor<3xf32>, tensor<i32>) -> tensor<3xf32>
  func.return
}
