builtin.module attributes {descant.version = 2 : i64} {
  func.func @main(%x: tensor<?xf32, #descant.sizes<n>> {descant.name = "x", descant.role = "input"}) -> (tensor<?xf32, #descant.sizes<kept>> {descant.name = "y", descant.role = "output"}) {
    %zero = graph.constant dense<0.0> : tensor<f32> {descant.node = "zero", descant.operator = "Constant", descant.tensor = "zero"}
    %positive = graph.gt %x, %zero {descant.node = "positive", descant.operator = "Greater", descant.tensor = "positive"} : (tensor<?xf32, #descant.sizes<n>>, tensor<f32>) -> tensor<?xi1, #descant.sizes<n>>
    %0 = size.nonzero %positive {descant.node = "kept", descant.operator = "Compress"} : (tensor<?xi1, #descant.sizes<n>>) -> tensor<?xi64, #descant.sizes<kept>>
    %kept = graph.gather %x, %0 {descant.node = "kept", descant.operator = "Compress", descant.tensor = "kept", axis = 0 : i64} : (tensor<?xf32, #descant.sizes<n>>, tensor<?xi64, #descant.sizes<kept>>) -> tensor<?xf32, #descant.sizes<kept>>
    %last, %y = flow.scan %zero, %kept attributes {descant.node = "last", descant.operator = "Scan", descant.tensor = ["last", "y"], states = 1 : i64, sequences = 1 : i64} : (tensor<f32>, tensor<?xf32, #descant.sizes<kept>>) -> (tensor<f32>, tensor<?xf32, #descant.sizes<kept>>) {
    ^bb0(%1: tensor<f32>, %2: tensor<f32>):
      %next = graph.add %1, %2 {descant.node = "next", descant.operator = "Add", descant.tensor = "next"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
      flow.yield %next, %next : tensor<f32>, tensor<f32>
    }
    func.return %y : tensor<?xf32, #descant.sizes<kept>>
  }
}
