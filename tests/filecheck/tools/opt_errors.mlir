// RUN: echo old > %t.mlir
// RUN: not descant-opt %s -p convert-dataflow-to-tabla -o %t.mlir 2>&1 | filecheck %s
// RUN: filecheck %s --check-prefix KEPT < %t.mlir
// RUN: not descant-opt %s -p fold_weights 2>&1 | filecheck %s --check-prefix PASS
// RUN: not descant-opt %s -p 'fold-weights{max-steps=2.5}' 2>&1 | filecheck %s --check-prefix OPTION
// RUN: not descant-opt %t.missing.mlir 2>&1 | filecheck %s --check-prefix FILE

// CHECK:     error: {{.*}}opt_errors.mlir: %y (dataflow.map): TABLA has no exp
// CHECK-NOT: Traceback
// KEPT: old
// PASS: error: there is no pass 'fold_weights'; did you mean 'fold-weights'?
// OPTION: error: fold-weights{max{{.}}steps=2.5}: 
// FILE: error: {{.*}}missing.mlir: cannot read it
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  %y = dataflow.map exp(%x) : (tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}
