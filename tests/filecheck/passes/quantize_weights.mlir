// RUN: descant-opt %s -p 'quantize-weights{block_size=8 activations=int8}' | filecheck %s
// RUN: descant-opt %s -p 'quantize-weights{block_size=8 activations=int8},cpu-multiply-blocks' | filecheck %s --check-prefix=CPU

func.func @main(%x: tensor<3x8xf32>) -> tensor<3x2xf32> {
  %w = graph.constant "w" dense<[[0.0, -8.0], [1.0, 7.0], [2.0, 0.0], [3.0, 0.0], [4.0, 0.0], [5.0, 0.0], [6.0, 0.0], [15.0, 0.0]]> : tensor<8x2xf32>
  %y = graph.matmul %x, %w : (tensor<3x8xf32>, tensor<8x2xf32>) -> tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// CHECK:      graph.constant "w.q" dense<{{\[\[}}16, 50, 84, 246], [240, 136, 136, 136]]> : tensor<2x4xui8>
// CHECK-NEXT: quant.unpack {{.*}} to tensor<2x8xui4>
// CHECK-NEXT: quant.scast {{.*}} to tensor<2x8x!quant.uniform<u4:f32:{0:1, 1:8}, {{.+}}1.0e+00}, {1.0e+00:8}}>>
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: quant.round_blocks %x {block_size = 8 : i64}
// CHECK-NEXT: graph.matmul

// CPU-NOT: quant.
// CPU:     cpu.block_product {{.*}} : (tensor<3x1x8xi8>, tensor<3x1xf32>, tensor<1x1x448xui8>, tensor<3x1xf32>) -> tensor<3x64xf32>
// CPU-NOT: graph.matmul
