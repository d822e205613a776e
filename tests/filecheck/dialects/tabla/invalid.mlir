// RUN: DIAGNOSE | filecheck %s

// CHECK: tabla.add: it takes 2 operands, not 1
func.func @f(%x: tensor<3xf32>) {
  %0 = tabla.add (i < 3) %x[i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: int32 cannot hold a float32
func.func @f(%x: tensor<3xf32>) {
  %0 = tabla.wire (i < 3) %x[i] : (tensor<3xf32>) -> tensor<3xi32>
  func.return
}

// -----

// CHECK: it gives floats, not int32
func.func @f(%x: tensor<i32>) {
  %0 = tabla.sqrt %x : (tensor<i32>) -> tensor<i32>
  func.return
}

// -----

// CHECK: TABLA's wiring cannot depend on data
func.func @f(%x: tensor<3xf32>, %k: tensor<i64>) {
  %0 = tabla.wire %x[%k] : (tensor<3xf32>, tensor<i64>) -> tensor<f32>
  func.return
}

// -----

// CHECK: a tree needs at least one term
func.func @f(%x: tensor<3xf32>) {
  %0 = tabla.tree sum (i < 0) %x[i] : (tensor<3xf32>) -> tensor<f32>
  func.return
}

// -----

// CHECK: 3 elements do not fill tensor<4xf32>
func.func @f(%x: tensor<3xf32>) {
  %0 = tabla.pack %x : (tensor<3xf32>) -> tensor<4xf32>
  func.return
}

// -----

// CHECK: picks must list 2 positions among the 3 elements
func.func @f(%x: tensor<3xf32>) {
  %0 = tabla.pack %x {picks = #descant.array<dense<[0, 3]> : tensor<2xi32>>} : (tensor<3xf32>) -> tensor<2xf32>
  func.return
}
