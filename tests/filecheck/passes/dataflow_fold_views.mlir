// RUN: descant-opt %s -p dataflow-fold-views | filecheck %s

// An axis that is split can be read in place. Two that are joined cannot.
// CHECK:      %y = dataflow.map (i < 3, j < 4, k < 2) exp(%x[j, {{i \* 2 \+ k|k \+ i \* 2}}])
// CHECK-NEXT: %flat = dataflow.reshape %y
// CHECK-NEXT: neg(%flat[i])
func.func @main(%x: tensor<4x6xf32>) -> tensor<24xf32> {
  %heads = dataflow.reshape %x : (tensor<4x6xf32>) -> tensor<4x3x2xf32>
  %t = dataflow.map (h < 3, n < 4, d < 2) %heads[n, h, d] : (tensor<4x3x2xf32>) -> tensor<3x4x2xf32>
  %y = dataflow.map (h < 3, n < 4, d < 2) exp(%t[h, n, d]) : (tensor<3x4x2xf32>) -> tensor<3x4x2xf32>
  %flat = dataflow.reshape %y : (tensor<3x4x2xf32>) -> tensor<24xf32>
  %z = dataflow.map (i < 24) neg(%flat[i]) : (tensor<24xf32>) -> tensor<24xf32>
  func.return %z : tensor<24xf32>
}
