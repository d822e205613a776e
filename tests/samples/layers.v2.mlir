builtin.module attributes {descant.version = 2 : i64} {
  func.func @main(%x: tensor<4x3xf32> {descant.name = "x", descant.role = "input"}) -> (tensor<4x3xf32> {descant.name = "y", descant.role = "output"}) {
    %w = graph.constant "w" dense<[[0.5, -1.0, 0.25], [1.0, 0.75, -0.5], [-0.25, 0.5, 1.0]]> : tensor<3x3xf32> {descant.node = "w", descant.operator = "initialiser"}
    %a = graph.matmul %x, %w {descant.node = "fc1", descant.operator = "MatMul", descant.tensor = "a"} : (tensor<4x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32>
    %b = graph.tanh %a {descant.node = "act", descant.operator = "Tanh", descant.tensor = "b"} : (tensor<4x3xf32>) -> tensor<4x3xf32>
    %c = graph.matmul %b, %w {descant.node = "fc2", descant.operator = "MatMul", descant.tensor = "c"} : (tensor<4x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32>
    %d = graph.add %c, %b {descant.node = "mix", descant.operator = "Add", descant.tensor = "d"} : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %y = graph.matmul %d, %w {descant.node = "fc3", descant.operator = "MatMul", descant.tensor = "y"} : (tensor<4x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32>
    func.return %y : tensor<4x3xf32>
  }
}
