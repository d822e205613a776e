// RUN: descant-opt %s -p 'differentiate{wrt=w}' | filecheck %s --check-prefix=GRAD
// RUN: descant-opt %s -p 'differentiate{loss=binary_cross_entropy learning-rate=0.5},cse' | filecheck %s --check-prefix=STEP
// RUN: descant-opt %s -p 'differentiate{loss=regression record=true}' | filecheck %s --check-prefix=RECORD

// GRAD:      descant.name = "grad_w"
// GRAD:      %y = graph.sigmoid %z
// GRAD:      %[[REST:.*]] = graph.sub %{{.*}}, %y
// GRAD-NEXT: %[[SLOPE:.*]] = graph.mul %y, %[[REST]]
// GRAD-NEXT: %[[DW:.*]] = graph.mul %[[SLOPE]], %x
// GRAD-NEXT: func.return %[[DW]]

// After the sigmoid, the error is output minus target, and nothing divides.
// STEP:      descant.name = "loss", descant.role = "output", descant.monitor
// STEP:      graph.sigmoid_cross_entropy %z, %target
// STEP-NEXT: %[[ERROR:.*]] = graph.sub %y, %target
// STEP-NEXT: %[[DW:.*]] = graph.mul %[[ERROR]], %x
// STEP-NEXT: %[[STEP:.*]] = graph.mul %learning_rate, %[[DW]]
// STEP-NEXT: graph.sub %w, %[[STEP]]

// RECORD:     descant.name = "grad_x"
// RECORD-SAME: descant.name = "grad_w"
// RECORD-NOT: learning_rate
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %w = graph.constant "w" dense<[1.0, 2.0]> : tensor<2xf32>
  %z = graph.mul %x, %w : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %y = graph.sigmoid %z : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}
