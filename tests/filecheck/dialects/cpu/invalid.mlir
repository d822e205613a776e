// RUN: DIAGNOSE | filecheck %s

// CHECK: %y (cpu.contract): rows and panel must be positive, not -4 and 8
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %w[k, j] {column = 1 : i64, rows = -4 : i64, panel = 8 : i64} : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  func.return
}

// -----

// CHECK: rows and panel must be positive, not 2 and 0
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %w[k, j] {column = 1 : i64, rows = 2 : i64, panel = 0 : i64} : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  func.return
}

// -----

// CHECK: column 2 is not an axis of tensor<2x8xf32>
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %w[k, j] {column = 2 : i64, rows = 2 : i64, panel = 8 : i64} : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  func.return
}

// -----

// CHECK: only the second operand may use the column index
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %w[k, j] {column = 0 : i64, rows = 2 : i64, panel = 8 : i64} : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  func.return
}

// -----

// CHECK: the second operand is not packed in panels of 8
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %p[j floordiv 4, k, j mod 4] {column = 1 : i64, rows = 2 : i64, panel = 8 : i64} : (tensor<2x3xf32>, tensor<2x3x4xf32>) -> tensor<2x8xf32>
  func.return
}

// -----

// CHECK: it takes and gives all floats or all integers
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %w[k, j] {column = 1 : i64, rows = 2 : i64, panel = 8 : i64} : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xi32>
  func.return
}

// -----

// CHECK: a contraction is a sum
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = cpu.contract (i < 2, j < 8) max (k < 3) %x[i, k], %w[k, j] {column = 1 : i64, rows = 2 : i64, panel = 8 : i64} : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  func.return
}

// -----

// CHECK: %y (dataflow.map): cpu.offset cannot be negative, and is -999
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {cpu.offset = -999} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: cpu.offset must be an integer, not "0"
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {cpu.offset = "0"} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: cpu.offset must be a multiple of 64, not 8
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {cpu.offset = 8} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: its buffer ends at byte 88, outside the cpu.arena of 80
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) attributes {cpu.arena = 80} {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {cpu.offset = 64} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: it has no buffer of its own, and so no cpu.offset
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = dataflow.reshape %x {cpu.offset = 0} : (tensor<2x3xf32>) -> tensor<6xf32>
  func.return
}

// -----

// CHECK: cpu.offset must be a list of 2 offsets
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y, %z = func.call @g() {cpu.offset = 0} : () -> (tensor<2xf32>, tensor<2xf32>)
  func.return
}
func.func private @g() -> (tensor<2xf32>, tensor<2xf32>)

// -----

// CHECK: cpu.offset must be a multiple of 64, not 4
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y, %z = func.call @g() {cpu.offset = [unit, 4]} : () -> (tensor<2xf32>, tensor<2xf32>)
  func.return
}
func.func private @g() -> (tensor<2xf32>, tensor<2xf32>)

// -----

// CHECK: cpu.arena cannot be negative
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) attributes {cpu.arena = -1} {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {my.tag} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: cpu.arena belongs on a function
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {cpu.arena = 64} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: cpu.innermost is 2, no axis of tensor<2x3xf32>
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {cpu.innermost = 2} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: cpu.innermost belongs on an op in index notation
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = graph.neg %x {cpu.innermost = 0} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: cpu.fused takes no value
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {cpu.fused = false} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: cpu.fused belongs on a map, a reduction or a contraction
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = graph.neg %x {cpu.fused} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: a fused op has no buffer, and so no cpu.offset
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {cpu.fused, cpu.offset = 0} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}

// -----

// CHECK: there is no attribute cpu.ofset; the dialect has 'cpu.fused'
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) {
  %y = dataflow.map (i < 2, j < 3) neg(%x[i, j]) {cpu.ofset = 0} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return
}
