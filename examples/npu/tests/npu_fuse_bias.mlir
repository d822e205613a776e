// RUN: descant-opt %s -p npu-fuse-bias,canonicalize | filecheck %s

!sums = tensor<1x2x!quant.uniform<i32:f32, 0.125>>

// CHECK:      %[[BIAS:.*]] = graph.constant dense<[41, 58]>
// CHECK-NEXT: %[[Y:.*]] = npu.matmul %x, %w, %[[BIAS]]
// CHECK-NEXT: func.return %[[Y]]
func.func @main(%x: tensor<1x2xi8>, %w: tensor<2x2xi8>) -> tensor<1x2xi32> {
  %start = graph.constant dense<[40, 60]> : tensor<2xi32>
  %p = npu.matmul %x, %w, %start : (tensor<1x2xi8>, tensor<2x2xi8>, tensor<2xi32>) -> tensor<1x2xi32>
  %pq = quant.scast %p : tensor<1x2xi32> to !sums
  %b = graph.constant "b" dense<[[1, -2]]> : tensor<1x2xi32>
  %bq = quant.scast %b : tensor<1x2xi32> to !sums
  %s = graph.add %pq, %bq : (!sums, !sums) -> !sums
  %y = quant.scast %s : !sums to tensor<1x2xi32>
  func.return %y : tensor<1x2xi32>
}
