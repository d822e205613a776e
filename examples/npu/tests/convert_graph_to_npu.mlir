// RUN: descant-opt %s --split-input-file --verify-diagnostics -p convert-graph-to-npu,canonicalize | filecheck %s

!x = tensor<1x2x!quant.uniform<i8:f32, 0.5:-10>>
!w = tensor<2x2x!quant.uniform<i8:f32, 0.25>>
!y = tensor<1x2x!quant.uniform<i32:f32, 0.125>>

// The zero point of -10 becomes a bias of 10 times the sum of each column.
// CHECK:      %[[BIAS:.*]] = graph.constant dense<[40, 60]>
// CHECK-NEXT: %[[Y:.*]] = npu.matmul %x, %w, %[[BIAS]]
// CHECK-NEXT: func.return %[[Y]]
func.func @product(%x: tensor<1x2xi8>) -> tensor<1x2xi32> {
  %w = graph.constant "w" dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %xq = quant.scast %x : tensor<1x2xi8> to !x
  %wq = quant.scast %w : tensor<2x2xi8> to !w
  %p = graph.matmul %xq, %wq : (!x, !w) -> !y
  %y = quant.scast %p : !y to tensor<1x2xi32>
  func.return %y : tensor<1x2xi32>
}

// -----

func.func @floats(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  // expected-error@below {{the array multiplies only int8}}
  %y = graph.matmul %x, %x : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}
