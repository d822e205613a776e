// RUN: descant-opt %s -p 'partition{memory=1200,1200}' | filecheck %s
// RUN: descant-opt %s -p 'partition{memory=1200,1200,1200,1200,1200},saturate-host{memory=1200,1200,1200,1200,1200}' | filecheck %s --check-prefix=COPIED
// RUN: descant-opt %s -p 'partition{memory=1200,1200},inline-partitions' | filecheck %s --check-prefix=WHOLE

// The deferred weight is converted in @main, once. Each weight goes with the product that reads it.
// CHECK:      %[[W:.*]] = graph.cast %w
// CHECK-NEXT: %[[H:.*]] = func.call @part1(%x, %[[W]])
// CHECK-NEXT: func.call @part2(%[[H]])
// CHECK:      func.func private @part1({{.*}} {descant.devices = array<i64: 0>}
// CHECK-NEXT: graph.matmul
// CHECK-NEXT: graph.relu
// CHECK:      func.func private @part2({{.*}} {descant.devices = array<i64: 1>}
// CHECK-NEXT: graph.constant "v"

// COPIED: descant.devices = array<i64: 0, 2>
// COPIED: descant.devices = array<i64: 1, 3>

// WHOLE-NOT: func.call
// WHOLE:     graph.relu
// WHOLE-NOT: func.func
func.func @main(%x: tensor<1x16xf32>, %w: tensor<16x16xf64> {descant.role = "state"}) -> tensor<1x16xf32> {
  %v = graph.constant "v" dense<2.0> : tensor<16x16xf32>
  %single = graph.cast %w : (tensor<16x16xf64>) -> tensor<16x16xf32>
  %p = graph.matmul %x, %single : (tensor<1x16xf32>, tensor<16x16xf32>) -> tensor<1x16xf32>
  %h = graph.relu %p : (tensor<1x16xf32>) -> tensor<1x16xf32>
  %y = graph.matmul %h, %v : (tensor<1x16xf32>, tensor<16x16xf32>) -> tensor<1x16xf32>
  func.return %y : tensor<1x16xf32>
}
