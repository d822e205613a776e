// RUN: ROUNDTRIP

// CHECK: func.func @main(%x: tensor<2x3xf32> {descant.name = "x:0", descant.role = "input"})
func.func @main(%x: tensor<2x3xf32> {descant.name = "x:0", descant.role = "input"}) {
  // CHECK-NEXT: %bias = graph.constant "fc/bias" dense<[1.0, -0.0, 1.0e-07]> : tensor<3xf32>
  %bias = graph.constant "fc/bias" dense<[1, -0.0, 0.0000001]> : tensor<3xf32>
  // CHECK-NEXT: %huge = graph.constant dense<-inf> : tensor<100000x100000xf32>
  %huge = graph.constant dense<-inf> : tensor<100000x100000xf32>
  // CHECK-NEXT: %w = graph.constant "w" stored<"m.safetensors", "0123"> : tensor<30x30xf32>
  %w = graph.constant "w" stored<"m.safetensors", "0123"> : tensor<30x30xf32>
  // CHECK-NEXT: %none = graph.constant dense<> : tensor<0x2xi8>
  %none = graph.constant dense<> : tensor<0x2xi8>

  // CHECK-NEXT: %sum = graph.add %x, %bias : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %sum = graph.add %x, %bias : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: %relu = graph.relu %sum : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %relu = graph.relu %sum : (tensor<2x3xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: %less = graph.lt %x, %bias : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xi1>
  %less = graph.lt %x, %bias : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xi1>
  // CHECK-NEXT: %cast = graph.cast %less : (tensor<2x3xi1>) -> tensor<2x3xui8>
  %cast = graph.cast %less : (tensor<2x3xi1>) -> tensor<2x3xui8>

  // CHECK-NEXT: %t = graph.transpose %x {perm = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %t = graph.transpose %x {perm = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  // CHECK-NEXT: %p = graph.matmul %x, %t : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  %p = graph.matmul %x, %t : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
  // CHECK-NEXT: %r = graph.reduce_max %p {axes = array<i64: 1>} : (tensor<2x2xf32>) -> tensor<2xf32>
  %r = graph.reduce_max %p {axes = array<i64: 1>} : (tensor<2x2xf32>) -> tensor<2xf32>
  // CHECK-NEXT: %c = graph.concat %r, %bias {axis = 0 : i64} : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
  %c = graph.concat %r, %bias {axis = 0} : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
  // CHECK-NEXT: %s = graph.slice %c {starts = array<i64: 4>, strides = array<i64: -2>} : (tensor<5xf32>) -> tensor<3xf32>
  %s = graph.slice %c {starts = array<i64: 4>, strides = array<i64: -2>} : (tensor<5xf32>) -> tensor<3xf32>
  // CHECK-NEXT: %b = graph.broadcast %s : (tensor<3xf32>) -> tensor<4x3xf32>
  %b = graph.broadcast %s : (tensor<3xf32>) -> tensor<4x3xf32>
  // CHECK-NEXT: %flat = graph.reshape %b : (tensor<4x3xf32>) -> tensor<12xf32>
  %flat = graph.reshape %b : (tensor<4x3xf32>) -> tensor<12xf32>
  func.return
}
