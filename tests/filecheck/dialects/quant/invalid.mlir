// RUN: VERIFY

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<2x!q>) {
  // expected-error@below {{it cannot take quantized numbers}}
  %0 = graph.exp %x : (tensor<2x!q>) -> tensor<2xf32>
  func.return
}

// -----

func.func @f(%x: tensor<!quant.uniform<i8:f32, 0.5>>) {
  // expected-error@below {{one quantized type, of 32 bits or more}}
  %0 = graph.add %x, %x : (tensor<!quant.uniform<i8:f32, 0.5>>, tensor<!quant.uniform<i8:f32, 0.5>>) -> tensor<f32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{2 scales do not suit axis 0}}
  %0 = quant.qcast %x : tensor<3xf32> to tensor<3x!quant.uniform<i8:f32:0, {0.5, 1.0}>>
  func.return
}

// -----

func.func @f(%x: tensor<!quant.uniform<i8:f32, 0.5>>) {
  // expected-error@below {{it takes float32}}
  %0 = quant.qcast %x : tensor<!quant.uniform<i8:f32, 0.5>> to tensor<!quant.uniform<i8:f32, 1.0>>
  func.return
}
