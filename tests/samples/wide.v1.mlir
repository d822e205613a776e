builtin.module attributes {descant.version = 1 : i64} {
  func.func @main(%x: tensor<33xf32> {descant.name = "x", descant.role = "input"} loc(unknown)) -> (tensor<2xf32> {descant.name = "y", descant.role = "output"}) {
    %w = graph.constant "w" stored<"wide.v1.safetensors", "b8997a66332266331b873dab"> : tensor<33x2xf32> loc("w"("initialiser"))
    %b = graph.constant "b" dense<[5.0, -4.0]> : tensor<2xf32> loc("b"("initialiser"))
    %0 = graph.reshape %x : (tensor<33xf32>) -> tensor<1x33xf32> loc("product"("MatMul"))
    %1 = graph.matmul %0, %w : (tensor<1x33xf32>, tensor<33x2xf32>) -> tensor<1x2xf32> loc("product"("MatMul"))
    %p = graph.reshape %1 : (tensor<1x2xf32>) -> tensor<2xf32> loc(fused["product"("MatMul"), "p"])
    %y = graph.add %p, %b : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> loc(fused["shift"("Add"), "y"])
    func.return %y : tensor<2xf32> loc(unknown)
  } loc(unknown)
} loc(unknown)
