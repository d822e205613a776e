// RUN: VERIFY | filecheck %s

// CHECK:      %a = graph.neg %x
// CHECK-NEXT: %b = graph.abs %a
func.func @pure(%x: tensor<f32>) -> tensor<f32> {
  %b = graph.abs %a : (tensor<f32>) -> tensor<f32>
  %a = graph.neg %x : (tensor<f32>) -> tensor<f32>
  func.return %b : tensor<f32>
}

// -----

func.func @store(%cell: memref<f32>) {
  // expected-error@below {{memref.store: it uses %value (memref.load) before that is defined}}
  memref.store %value, %cell[] : memref<f32>
  %value = memref.load %cell[] : memref<f32>
  func.return
}
