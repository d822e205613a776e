// RUN: descant-opt %s --load %S/../../../examples/div_to_mul.py -p 'div-to-mul{by=4}' | filecheck %s

func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %four = graph.constant dense<4.0> : tensor<f32>
  // CHECK:      %[[QUARTER:.*]] = graph.constant dense<0.25>
  // CHECK-NEXT: graph.mul %x, %[[QUARTER]]
  %y = graph.div %x, %four : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}
