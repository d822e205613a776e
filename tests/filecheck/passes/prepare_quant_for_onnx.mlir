// RUN: descant-opt %s -p prepare-quant-for-onnx | filecheck %s

!x = tensor<1x2x!quant.uniform<i8:f32, 0.5:-3>>
!w = tensor<2x1x!quant.uniform<i8:f32, 0.25>>
!sums = tensor<1x1x!quant.uniform<i32:f32, 0.125>>

func.func @main(%x: tensor<1x2xf32>) -> (tensor<1x1xf32>, tensor<1x1xf32>) {
  %q = quant.qcast %x : tensor<1x2xf32> to !x
  %large = graph.constant "large" dense<[[127], [-1]]> : tensor<2x1xi8>
  %small = graph.constant "small" dense<[[63], [-1]]> : tensor<2x1xi8>
  %v = quant.scast %large : tensor<2x1xi8> to !w
  %w = quant.scast %small : tensor<2x1xi8> to !w
  %a = graph.matmul %q, %v : (!x, !w) -> !sums
  %b = graph.matmul %q, %w : (!x, !w) -> !sums
  %y = quant.dcast %a : !sums to tensor<1x1xf32>
  %z = quant.dcast %b : !sums to tensor<1x1xf32>
  func.return %y, %z : tensor<1x1xf32>, tensor<1x1xf32>
}

// Weights of 7 bits cannot saturate, and stay signed.
// CHECK:     quant.qcast %x : tensor<1x2xf32> to tensor<1x2x!quant.uniform<u8:f32, 5.0e-01:125>>
// CHECK-DAG: graph.constant "large" dense<{{\[\[}}255], [127]]> : tensor<2x1xui8>
// CHECK-DAG: graph.constant "small" dense<{{\[\[}}63], [-1]]> : tensor<2x1xi8>
