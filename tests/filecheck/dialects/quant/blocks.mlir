// RUN: descant-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

!blocks = tensor<2x5x!quant.uniform<i4:f32:{1:3}, {{0.5:-8, 2.0}}>>

// CHECK: to tensor<2x5x!quant.uniform<i4:f32:{1:3}, {{.+}}5.0e-01:-8, 2.0e+00}}>>
func.func @main(%x: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %q = quant.qcast %x : tensor<2x5xf32> to !blocks
  %y = quant.dcast %q : !blocks to tensor<2x5xf32>
  func.return %y : tensor<2x5xf32>
}

// -----

// CHECK: [1, 1] scales do not suit the blocks of a [2, 4] tensor
func.func @main(%x: tensor<2x4xf32>) {
  %q = quant.qcast %x : tensor<2x4xf32> to tensor<2x4x!quant.uniform<i4:f32:{0:1}, {{0.5}}>>
  func.return
}

// -----

// CHECK: a zero point must fit in int4
func.func @main(%x: tensor<2xf32>) {
  %q = quant.qcast %x : tensor<2xf32> to tensor<2x!quant.uniform<i4:f32:{0:2}, {0.5:8}>>
  func.return
}

// -----

// CHECK: its codes must be packed in a tensor<2x3xui8>
func.func @main(%x: tensor<2x2xui8>) {
  %q = quant.unpack %x : tensor<2x2xui8> to tensor<2x5xui4>
  func.return
}
