// RUN: descant-opt %s -p tabla-scalarize | filecheck %s
// RUN: DIAGNOSE -p 'tabla-scalarize{max-nodes=10}' | filecheck %s --check-prefix LIMIT

// LIMIT: the graph would have 15 nodes, over the limit of 10; the option max-nodes raises it

// CHECK-LABEL: @f
func.func @f(%w: tensor<3xf32>, %x: tensor<3xf32>) -> tensor<2xf32> {
  %back = tabla.wire (i < 3) %x[2 - i] : (tensor<3xf32>) -> tensor<3xf32>
  // CHECK-NEXT: %[[P0:.*]] = tabla.mul %w[0], %x[2]
  // CHECK-NEXT: %[[P1:.*]] = tabla.mul %w[1], %x[1]
  // CHECK-NEXT: %[[P2:.*]] = tabla.mul %w[2], %x[0]
  %p = tabla.mul (i < 3) %w[i], %back[i] : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  // CHECK-NEXT: %[[S:.*]] = tabla.add %[[P0]], %[[P1]]
  // CHECK-NEXT: %[[H:.*]] = tabla.add %[[P2]], %[[S]]
  %h = tabla.tree sum (i < 3) %p[i] : (tensor<3xf32>) -> tensor<f32>
  // CHECK-NEXT: %[[Y0:.*]] = tabla.sub %w[0], %[[H]]
  // CHECK-NEXT: %[[Y1:.*]] = tabla.sub %w[1], %[[H]]
  // CHECK-NEXT: tabla.pack %[[Y0]], %[[Y1]]
  %y = tabla.sub (i < 2) %w[i], %h : (tensor<3xf32>, tensor<f32>) -> tensor<2xf32>
  // CHECK-NEXT: func.return
  func.return %y : tensor<2xf32>
}
