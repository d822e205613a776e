// RUN: DIAGNOSE -p convert-dataflow-to-tabla | filecheck %s

// CHECK:      convert-dataflow-to-tabla cannot lower these:
// CHECK-NEXT:   node 'act' (Tanh): TABLA has no tanh, and no exact way to build it
// CHECK-NEXT:   model.py:7: 'e': TABLA has no exp
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  %a = dataflow.map tanh(%x) : (tensor<f32>) -> tensor<f32> loc("act"("Tanh"))
  %y = dataflow.map exp(%a) : (tensor<f32>) -> tensor<f32> loc("e"("model.py":7:0))
  func.return %y : tensor<f32>
}

// -----

// CHECK: %y (dataflow.constant): TABLA has no infinity or NaN
func.func @f() -> tensor<f32> {
  %y = dataflow.constant dense<inf> : tensor<f32>
  func.return %y : tensor<f32>
}

// -----

// CHECK: TABLA cannot round float32 to int32
func.func @f(%x: tensor<f32>) -> tensor<i32> {
  %y = dataflow.map cast(%x) : (tensor<f32>) -> tensor<i32>
  func.return %y : tensor<i32>
}

// -----

// CHECK: TABLA has no division that rounds to an integer
func.func @f(%x: tensor<i32>) -> tensor<i32> {
  %y = dataflow.map div(%x, %x) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  func.return %y : tensor<i32>
}

// -----

// CHECK: TABLA's add does not wrap around as int8 does
func.func @f(%x: tensor<i8>) -> tensor<i8> {
  %y = dataflow.map add(%x, %x) : (tensor<i8>, tensor<i8>) -> tensor<i8>
  func.return %y : tensor<i8>
}

// -----

// CHECK: %y (dataflow.map): TABLA's wiring is fixed, so its subscripts would choose among all elements with 200,000,000 nodes
func.func @f(%x: tensor<100000xf32>, %k: tensor<1000xi64>) -> tensor<1000xf32> {
  %y = dataflow.map (i < 1000) %x[%k[i]] : (tensor<100000xf32>, tensor<1000xi64>) -> tensor<1000xf32>
  func.return %y : tensor<1000xf32>
}

// -----

// CHECK: TABLA has no number for the max of nothing
func.func @f(%x: tensor<0xf32>) -> tensor<f32> {
  %y = dataflow.reduce max (i < 0) %x[i] : (tensor<0xf32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

// -----

// CHECK: %y (graph.neg): convert-dataflow-to-tabla has no pattern for graph.neg
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  %y = graph.neg %x : (tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}
