// RUN: descant-opt %s -p 'convert-graph-to-quant{profile="%S/Inputs/ranges.json"}' | filecheck %s
// RUN: descant-opt %s -p 'convert-graph-to-quant{profile="%S/Inputs/ranges.json" per_channel=false}' | filecheck %s --check-prefix=TENSOR

// Each column of the weight has its own scale, and the bias takes the scales of the sums.
// CHECK:      graph.constant "w.q" dense<{{\[\[}}127, 32], [-64, -127]]> : tensor<2x2xi8>
// CHECK-NEXT: quant.scast {{.*}} to tensor<2x2x!quant.uniform<i8:f32:1, {1.0e+00, 2.5e-01}>>
// CHECK-NEXT: graph.matmul {{.*}} -> tensor<1x2x!quant.uniform<i32:f32:1, {5.0e-01, 1.25e-01}>>
// CHECK-NEXT: graph.constant "b.q" dense<{{\[\[}}10, -8]]> : tensor<1x2xi32>
// CHECK-NOT:  quant.rescale
// CHECK:      graph.add {{.*}} -> tensor<1x2x!quant.uniform<i32:f32:1, {5.0e-01, 1.25e-01}>>

// TENSOR:      graph.constant "w.q" dense<{{\[\[}}127, 8], [-64, -32]]> : tensor<2x2xi8>
// TENSOR-NEXT: quant.scast {{.*}} to tensor<2x2x!quant.uniform<i8:f32, 1.0e+00>>
// TENSOR-NEXT: graph.matmul {{.*}} -> tensor<1x2x!quant.uniform<i32:f32, 5.0e-01>>
// TENSOR-NEXT: graph.constant "b.q" dense<[10, -2]> : tensor<2xi32>
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = graph.constant "w" dense<[[127.0, 8.0], [-64.0, -31.75]]> : tensor<2x2xf32>
  %b = graph.constant "b" dense<[5.0, -1.0]> : tensor<2xf32>
  %p = graph.matmul %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %y = graph.add %p, %b : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}
