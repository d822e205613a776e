// RUN: descant-opt %s -p cpu-plan-buffers | filecheck %s

// The third buffer takes the room of the first, and the result is outside the arena.
// CHECK:      cpu.arena = 168
// CHECK-NEXT: %a = {{.*}} {cpu.offset = 0 : i64}
// CHECK-NEXT: %b = {{.*}} {cpu.offset = 128 : i64}
// CHECK-NEXT: %c = {{.*}} {cpu.offset = 0 : i64}
// CHECK-NEXT: %d = dataflow.map (i < 10) neg(%c[i]) :
func.func @main(%x: tensor<20xf32>) -> tensor<10xf32> {
  %a = dataflow.map (i < 20) exp(%x[i]) : (tensor<20xf32>) -> tensor<20xf32>
  %b = dataflow.map (i < 10) mul(%a[i], %a[i + 10]) : (tensor<20xf32>, tensor<20xf32>) -> tensor<10xf32>
  %c = dataflow.map (i < 10) sqrt(%b[i]) : (tensor<10xf32>) -> tensor<10xf32>
  %d = dataflow.map (i < 10) neg(%c[i]) : (tensor<10xf32>) -> tensor<10xf32>
  func.return %d : tensor<10xf32>
}
