// RUN: DIAGNOSE -p convert-to-fixed-point | filecheck %s

// CHECK: the input 'x': it has no fixed.range; the pass record-ranges gives it one
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  func.return %x : tensor<2xf32>
}

// -----

// CHECK: %y (dataflow.map): {{.*}}floor
func.func @main(%x: tensor<2xf32> {fixed.range = {low = 0.0, high = 9.0, rms = 4.0}}) -> tensor<2xf32> {
  %y = dataflow.map (i < 2) floor(%x[i]) {fixed.range = {low = 0.0, high = 9.0, rms = 4.0}} : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}
