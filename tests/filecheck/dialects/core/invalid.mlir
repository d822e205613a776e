// RUN: DIAGNOSE | filecheck %s

// CHECK: tensor<?xf32> must have a static shape
func.func @f(%x: tensor<?xf32>) {
  %0 = graph.neg %x : (tensor<?xf32>) -> tensor<?xf32>
  func.return
}

// -----

// CHECK: the numbers do not have the shape of tensor<3xf32>
func.func @f() {
  %0 = graph.constant dense<[1.0, 2.0]> : tensor<3xf32>
  func.return
}

// -----

// CHECK: the numbers do not fit in i8
func.func @f() {
  %0 = graph.constant dense<300> : tensor<i8>
  func.return
}

// -----

// CHECK: the numbers do not fit in i32
func.func @f() {
  %0 = graph.constant dense<1.5> : tensor<i32>
  func.return
}

// -----

// CHECK: %early (graph.neg) is in a cycle, or depends on one
func.func @f(%x: tensor<3xf32>) {
  %early = graph.neg %late : (tensor<3xf32>) -> tensor<3xf32>
  %late = graph.neg %early : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

// CHECK: this is version 3 of Descant's IR, and this Descant reads up to version 2
builtin.module attributes {descant.version = 3} {
}
