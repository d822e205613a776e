// RUN: descant-opt %s -p cpu-pack-weights,cpu-fuse,cpu-choose-layout | filecheck %s

// Between the two convolutions the channels lie last. The result lies as numpy has it.
// CHECK:     %h = dataflow.map {{.*}} {cpu.innermost = 0 : i64}
// CHECK:     cpu.contract
// CHECK-NOT: cpu.innermost
func.func @main(%x: tensor<8x9xf32>) -> tensor<8x5xf32> {
  %w = dataflow.constant "w" dense<0.5> : tensor<8x8x3xf32>
  %p = dataflow.reduce (f < 8, i < 7) sum (c < 8, k < 3) mul(%x[c, i + k], %w[f, c, k]) : (tensor<8x9xf32>, tensor<8x8x3xf32>) -> tensor<8x7xf32>
  %h = dataflow.map (f < 8, i < 7) tanh(%p[f, i]) : (tensor<8x7xf32>) -> tensor<8x7xf32>
  %y = dataflow.reduce (f < 8, i < 5) sum (c < 8, k < 3) mul(%h[c, i + k], %w[f, c, k]) : (tensor<8x7xf32>, tensor<8x8x3xf32>) -> tensor<8x5xf32>
  func.return %y : tensor<8x5xf32>
}
