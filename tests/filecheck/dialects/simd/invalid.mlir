// RUN: DIAGNOSE | filecheck %s

// CHECK: only a copy leaves an operand to join
func.func @main(%x: tensor<i32>) {
  %y = simd.map add(%x, %x) plus %x : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<i32>
  func.return
}

// -----

// CHECK: what it joins may not depend on an index that it combines
func.func @main(%x: tensor<3xi32>) {
  %y = simd.reduce sum (i < 3) %x[i] plus %x[i] : (tensor<3xi32>, tensor<3xi32>) -> tensor<i32>
  func.return
}

// -----

// CHECK: it computes only in i1, i32 and i64
func.func @main(%x: tensor<f32>) {
  %y = simd.map %x : (tensor<f32>) -> tensor<f32>
  func.return
}
