// RUN: DIAGNOSE -p tabla-scalarize | filecheck %s

// CHECK: node 'flip' (Neg): graph.neg must be lowered to tabla first
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  %y = graph.neg %x : (tensor<f32>) -> tensor<f32> loc("flip"("Neg"))
  func.return %y : tensor<f32>
}
