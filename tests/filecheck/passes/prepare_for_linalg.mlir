// RUN: descant-opt %s -p prepare-for-linalg | filecheck %s

// The weight is built in, the integers are quantized inside, and the rate stays an argument.
// CHECK:     @main(%x: tensor<2xf32> {{{[^}]*}}}, %rate: tensor<f32>
// CHECK:     graph.round
// CHECK:     graph.constant "w" dense<[1.0, 2.0]>
// CHECK-NOT: {{quant\.|graph.argsort}}
// CHECK:     @defaults() -> tensor<f32>
// CHECK:     graph.constant dense<0.5>
func.func @step(%x: tensor<2xi8> {descant.quantized = !quant.uniform<i8:f32, 0.5>},
                %w: tensor<2xf32> {descant.default = #descant.array<dense<[1.0, 2.0]> : tensor<2xf32>>},
                %rate: tensor<f32> {descant.role = "param", descant.default = #descant.array<dense<0.5> : tensor<f32>>})
    -> (tensor<2xi64>, tensor<2xf32>) {
  %order = graph.argsort %x : (tensor<2xi8>) -> tensor<2xi64>
  %y = graph.mul %w, %rate : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  func.return %order, %y : tensor<2xi64>, tensor<2xf32>
}
