// RUN: ROUNDTRIP

// CHECK: func.func @f({{.*}}) attributes {cpu.arena = 72 : i64}
func.func @f(%x: tensor<2x3xf32>, %w: tensor<3x8xf32>, %p: tensor<2x3x4xf32>) attributes {cpu.arena = 72 : i64} {
  // CHECK-NEXT: %y = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %w[k, j] {column = 1 : i64, rows = 2 : i64, panel = 8 : i64, cpu.fused} : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  %y = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %w[k, j] {column = 1 : i64, rows = 2 : i64, panel = 8 : i64, cpu.fused} : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  // CHECK-NEXT: %h = dataflow.map (i < 2, j < 8) tanh(%y[i, j]) {cpu.innermost = 0 : i64, cpu.offset = 0 : i64} : (tensor<2x8xf32>) -> tensor<2x8xf32>
  %h = dataflow.map (i < 2, j < 8) tanh(%y[i, j]) {cpu.innermost = 0 : i64, cpu.offset = 0 : i64} : (tensor<2x8xf32>) -> tensor<2x8xf32>
  // CHECK-NEXT: %packed = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %p[j floordiv 4, k, j mod 4] {column = 1 : i64, rows = 2 : i64, panel = 4 : i64} : (tensor<2x3xf32>, tensor<2x3x4xf32>) -> tensor<2x8xf32>
  %packed = cpu.contract (i < 2, j < 8) sum (k < 3) %x[i, k], %p[j floordiv 4, k, j mod 4] {column = 1 : i64, rows = 2 : i64, panel = 4 : i64} : (tensor<2x3xf32>, tensor<2x3x4xf32>) -> tensor<2x8xf32>
  // CHECK-NEXT: %u, %z = func.call @g() {cpu.offset = [unit, 64 : i64]} : () -> (tensor<2xf32>, tensor<2xf32>)
  %u, %z = func.call @g() {cpu.offset = [unit, 64 : i64]} : () -> (tensor<2xf32>, tensor<2xf32>)
  func.return
}
func.func private @g() -> (tensor<2xf32>, tensor<2xf32>)
