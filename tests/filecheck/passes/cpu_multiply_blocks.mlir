// RUN: descant-opt %s -p cpu-multiply-blocks | filecheck %s

!blocks = tensor<2x8x!quant.uniform<u4:f32:{0:1, 1:8}, {{0.5:8}, {2.0:7}}>>

func.func @main(%x: tensor<3x8xf32>) -> tensor<3x2xf32> {
  %bytes = graph.constant "w.q" dense<[[1, 2, 3, 4], [5, 6, 7, 8]]> : tensor<2x4xui8>
  %codes = quant.unpack %bytes : tensor<2x4xui8> to tensor<2x8xui4>
  %stored = quant.scast %codes : tensor<2x8xui4> to !blocks
  %w = quant.dcast %stored : !blocks to tensor<2x8xf32>
  %t = graph.transpose %w {perm = array<i64: 1, 0>} : (tensor<2x8xf32>) -> tensor<8x2xf32>
  %y = graph.matmul %x, %t : (tensor<3x8xf32>, tensor<8x2xf32>) -> tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// CHECK-NOT:  quant.
// CHECK:      cpu.block_product {{.*}} {bits = 4 : i64, half_scales = false} : (tensor<3x1x8xf32>, tensor<3x1xf32>, tensor<1x1x576xui8>) -> tensor<3x64xf32>
// CHECK-NEXT: graph.slice
