// RUN: echo '{"descant_profile": 1, "fingerprint": null, "tensors": {"x": {"min": 0, "max": 255, "glow_key": "x:0", "histogram": []}}}' > %t.json
// RUN: descant-opt %s -p 'convert-graph-to-quant{profile="%t.json" precision=uint8}' | filecheck %s

// CHECK:      quant.qcast %x : tensor<1x2xf32> to tensor<1x2x!quant.uniform<u8:f32, 1.0e+00>>
// CHECK-NEXT: dense<{{\[\[}}42, -64], [127, -127]]> : tensor<2x2xi8>
// CHECK:      graph.matmul {{.*}} -> tensor<1x2x!quant.uniform<i32:f32:1,
// CHECK-NEXT: dense<{{\[\[}}-21, -32]]> : tensor<1x2xi32>
// CHECK:      graph.add
// CHECK-NEXT: quant.dcast
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = graph.constant "w" dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %b = graph.constant "b" dense<[0.5, -1.0]> : tensor<2xf32>
  %p = graph.matmul %x, %w : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %s = graph.sub %p, %b : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %y = graph.div %s, %b : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}
