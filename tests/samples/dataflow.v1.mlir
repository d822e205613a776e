builtin.module attributes {descant.version = 1 : i64} {
  func.func @main(%x: tensor<3xf32> {descant.name = "x", descant.role = "input"} loc(unknown)) -> (tensor<2xf32> {descant.name = "y", descant.role = "output"}) {
    %w = dataflow.constant "w" dense<[[-3.0, -2.0], [-1.0, 0.0], [1.0, 2.0]]> : tensor<3x2xf32> loc("w"("initialiser"))
    %b = dataflow.constant "b" dense<[5.0, -4.0]> : tensor<2xf32> loc("b"("initialiser"))
    %0 = dataflow.reshape %x : (tensor<3xf32>) -> tensor<1x3xf32> loc("product"("MatMul"))
    %1 = dataflow.reduce (i < 1, j < 2) sum (k < 3) mul(%0[i, k], %w[k, j]) : (tensor<1x3xf32>, tensor<3x2xf32>) -> tensor<1x2xf32> loc("product"("MatMul"))
    %p = dataflow.reshape %1 : (tensor<1x2xf32>) -> tensor<2xf32> loc(fused["product"("MatMul"), "p"])
    %y = dataflow.map (i < 2) add(%p[i], %b[i]) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> loc(fused["shift"("Add"), "y"])
    func.return %y : tensor<2xf32> loc(unknown)
  } loc(unknown)
} loc(unknown)
