// RUN: descant-opt %s -p convert-graph-to-cpu | filecheck %s

// A quantized input is checked for NaN, a rescale rounds its product only once, and a running sum stays whole.
// CHECK:     refuse_nan(%x[i])
// CHECK:     round_product({{.*}} -> tensor<4xf32>
// CHECK:     graph.cumsum
// CHECK-NOT: quant.
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %q = quant.qcast %x : tensor<4xf32> to tensor<4x!quant.uniform<i8:f32, 0.5>>
  %r = quant.rescale %q : tensor<4x!quant.uniform<i8:f32, 0.5>> to tensor<4x!quant.uniform<i8:f32, 0.75>>
  %d = quant.dcast %r : tensor<4x!quant.uniform<i8:f32, 0.75>> to tensor<4xf32>
  %y = graph.cumsum %d {axis = 0 : i64} : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}
