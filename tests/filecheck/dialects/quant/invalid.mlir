// RUN: descant-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: it cannot take quantized numbers
!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<2x!q>) {
  %0 = graph.exp %x : (tensor<2x!q>) -> tensor<2xf32>
  func.return
}

// -----

// CHECK: one quantized type, of 32 bits or more
func.func @f(%x: tensor<!quant.uniform<i8:f32, 0.5>>) {
  %0 = graph.add %x, %x : (tensor<!quant.uniform<i8:f32, 0.5>>, tensor<!quant.uniform<i8:f32, 0.5>>) -> tensor<f32>
  func.return
}

// -----

// CHECK: 2 scales do not suit axis 0
func.func @f(%x: tensor<3xf32>) {
  %0 = quant.qcast %x : tensor<3xf32> to tensor<3x!quant.uniform<i8:f32:0, {0.5, 1.0}>>
  func.return
}

// -----

// CHECK: it takes float32
func.func @f(%x: tensor<!quant.uniform<i8:f32, 0.5>>) {
  %0 = quant.qcast %x : tensor<!quant.uniform<i8:f32, 0.5>> to tensor<!quant.uniform<i8:f32, 1.0>>
  func.return
}
