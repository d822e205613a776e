// RUN: descant-opt %s -p convert-graph-to-cpu,dataflow-fold-views,cpu-pack-weights,cpu-fuse | filecheck %s

// The product takes its tanh along. The softmax, with both its reductions, is a second kernel.
// CHECK:      cpu.contract {{.*}} cpu.fused}
// CHECK-NEXT: %h = dataflow.map (i < 2, j < 8) tanh(%{{.*}}[i, j]) :
// CHECK-NEXT: max (j < 8) {{.*}} {cpu.fused}
// CHECK-NEXT: sub({{.*}} {cpu.fused}
// CHECK-NEXT: exp({{.*}} {cpu.fused}
// CHECK-NEXT: sum (j < 8) {{.*}} {cpu.fused}
// CHECK:      div({{.*}} {cpu.fused}
// CHECK-NEXT: mul({{[^{]*$}}
func.func @main(%x: tensor<2x3xf32>) -> (tensor<2x8xf32>, tensor<2x8xf32>) {
  %w = graph.constant "w" dense<0.5> : tensor<3x8xf32>
  %p = graph.matmul %x, %w : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  %h = graph.tanh %p : (tensor<2x8xf32>) -> tensor<2x8xf32>
  %y = graph.softmax %h {axis = 1 : i64} : (tensor<2x8xf32>) -> tensor<2x8xf32>
  func.return %h, %y : tensor<2x8xf32>, tensor<2x8xf32>
}
