// RUN: descant-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: npu.swiglu %x, %w, %w {beta = 1.500000e+00 : f64}
func.func @layer(%x: tensor<1x2xf32>, %w: tensor<2x3xf32>) -> tensor<1x3xf32> {
  %y = npu.swiglu %x, %w, %w {beta = 1.5} : (tensor<1x2xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<1x3xf32>
  func.return %y : tensor<1x3xf32>
}

// -----

func.func @floats(%x: tensor<1x2xf32>, %w: tensor<2x3xi8>, %b: tensor<3xi32>) {
  // expected-error@below {{it takes an i8 input}}
  %y = npu.matmul %x, %w, %b : (tensor<1x2xf32>, tensor<2x3xi8>, tensor<3xi32>) -> tensor<1x3xi32>
  func.return
}
