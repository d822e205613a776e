// RUN: ROUNDTRIP

// Version 1 had the user's names in locations. They are read into attributes.
// CHECK: descant.version = 2
// CHECK: graph.neg %x {descant.node = "flip", descant.operator = "Neg", descant.tensor = "y:0"}
builtin.module attributes {descant.version = 1} {
  func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
    %y = graph.neg %x : (tensor<3xf32>) -> tensor<3xf32> loc(fused["flip"("Neg"), "y:0"])
    func.return %y : tensor<3xf32>
  }
}
