// RUN: descant-opt %s -p convert-dataflow-to-tabla | filecheck %s

// CHECK-LABEL: @contraction
// CHECK-NEXT:    %[[P:.*]] = tabla.mul (i < 4, j < 3) %w[i, j], %x[j]
// CHECK-NEXT:    tabla.tree (i < 4) sum (j < 3) %[[P]][i, j]
func.func @contraction(%w: tensor<4x3xf32>, %x: tensor<3xf32>) -> tensor<4xf32> {
  %y = dataflow.reduce (i < 4) sum (j < 3) mul(%w[i, j], %x[j]) : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: @relu
// CHECK-NEXT:    %zero = tabla.constant
// CHECK-NEXT:    %[[POSITIVE:.*]] = tabla.gt (i < 3) %x[i], %zero
// CHECK-NEXT:    tabla.mul (i < 3) %[[POSITIVE]][i], %x[i]
// CHECK-NEXT:    func.return
func.func @relu(%x: tensor<3xf32>) -> tensor<3xf32> {
  %zero = dataflow.constant dense<0.0> : tensor<f32>
  %y = dataflow.map (i < 3) max(%x[i], %zero) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK-LABEL: @min
// CHECK-NEXT:    %[[LESS:.*]] = tabla.lt %a, %b
// CHECK-NEXT:    %[[MORE:.*]] = tabla.ge %a, %b
// CHECK-NEXT:    %[[A:.*]] = tabla.mul %[[LESS]], %a
// CHECK-NEXT:    %[[B:.*]] = tabla.mul %[[MORE]], %b
// CHECK-NEXT:    tabla.add %[[A]], %[[B]]
func.func @min(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %y = dataflow.map min(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

// The condition is negated once, not for each element.
// CHECK-LABEL: @select
// CHECK:         %[[NOT:.*]] = tabla.eq %c, %{{.*}} -> tensor<i1>
// CHECK-NEXT:    tabla.mul (i < 3) %c, %a[i]
// CHECK-NEXT:    tabla.mul (i < 3) %[[NOT]], %b[i]
// CHECK-NEXT:    tabla.add
func.func @select(%c: tensor<i1>, %a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<3xf32> {
  %y = dataflow.map (i < 3) select(%c, %a[i], %b[i]) : (tensor<i1>, tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// CHECK-LABEL: @neg_of_a_cast_comparison
// CHECK-NEXT:    %flag = tabla.gt %a, %b
// CHECK-NEXT:    %number = tabla.wire %flag : (tensor<i1>) -> tensor<f32>
// CHECK-NEXT:    %[[ZERO:.*]] = tabla.constant dense<0.0>
// CHECK-NEXT:    tabla.sub %[[ZERO]], %number
func.func @neg_of_a_cast_comparison(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %flag = dataflow.map gt(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %number = dataflow.map cast(%flag) : (tensor<i1>) -> tensor<f32>
  %y = dataflow.map neg(%number) : (tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}
