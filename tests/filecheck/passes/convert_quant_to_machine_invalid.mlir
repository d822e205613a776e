// RUN: DIAGNOSE -p convert-quant-to-machine | filecheck %s

// CHECK: %y (graph.log_softmax): graph.log_softmax is left in floats here, which TABLA does not have
!x = !quant.uniform<i8:f32, 0.5:-3>
func.func @floats(%x: tensor<2xf32>) -> tensor<2xf32> {
  %q = quant.qcast %x : tensor<2xf32> to tensor<2x!x>
  %real = quant.dcast %q : tensor<2x!x> to tensor<2xf32>
  %y = graph.log_softmax %real {axis = 0 : i64} : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// CHECK: %rows (graph.gather): it reads 'i' as int64, but an integer TABLA graph takes only quantized inputs
!row = !quant.uniform<i8:f32, 0.5>
func.func @gathers(%i: tensor<3xi64>) -> tensor<3xf32> {
  %codes = graph.constant "table" dense<[1, 2]> : tensor<2xi8>
  %table = quant.scast %codes : tensor<2xi8> to tensor<2x!row>
  %rows = graph.gather %table, %i {axis = 0 : i64} : (tensor<2x!row>, tensor<3xi64>) -> tensor<3x!row>
  %y = quant.dcast %rows : tensor<3x!row> to tensor<3xf32>
  func.return %y : tensor<3xf32>
}
