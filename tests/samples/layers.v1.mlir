builtin.module attributes {descant.version = 1 : i64} {
  func.func @main(%x: tensor<4x3xf32> {descant.name = "x", descant.role = "input"} loc(unknown)) -> (tensor<4x3xf32> {descant.name = "y", descant.role = "output"}) {
    %w = graph.constant "w" dense<[[0.5, -1.0, 0.25], [1.0, 0.75, -0.5], [-0.25, 0.5, 1.0]]> : tensor<3x3xf32> loc("w"("initialiser"))
    %a = graph.matmul %x, %w : (tensor<4x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32> loc(fused["fc1"("MatMul"), "a"])
    %b = graph.tanh %a : (tensor<4x3xf32>) -> tensor<4x3xf32> loc(fused["act"("Tanh"), "b"])
    %c = graph.matmul %b, %w : (tensor<4x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32> loc(fused["fc2"("MatMul"), "c"])
    %d = graph.add %c, %b : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32> loc(fused["mix"("Add"), "d"])
    %y = graph.matmul %d, %w : (tensor<4x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32> loc(fused["fc3"("MatMul"), "y"])
    func.return %y : tensor<4x3xf32> loc(unknown)
  } loc(unknown)
} loc(unknown)
