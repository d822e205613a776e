// RUN: descant-opt %s -p convert-to-fixed-point | filecheck %s

// The product has the fraction bits of both factors. It is rounded and saturated to those of w.
// CHECK:      %x: tensor<2xi32> {{.*}}!quant.uniform<i16:f32, 2.5e-01>
// CHECK-SAME: %w: tensor<2xi32> {{.*}}!quant.uniform<i16:f32, 3.125e-02>
// CHECK-SAME: descant.machine = "stock"
// CHECK-NEXT: %p = dataflow.map (i < 2) mul(%x[i], %w[i]) : (tensor<2xi32>, tensor<2xi32>)
// CHECK:      add(%p[i],
// CHECK-NEXT: dataflow.constant dense<2>
// CHECK-NEXT: shr(
// CHECK:      max(
// CHECK:      %[[STEP:.*]] = dataflow.map (i < 2) min(
// CHECK-NEXT: add(%w[i], %[[STEP]][i]) : (tensor<2xi32>, tensor<2xi32>)
func.func @main(
    %x: tensor<2xf32> {fixed.range = {low = -0.5, high = 0.5, rms = 0.45, exact = 2 : i64}},
    %w: tensor<2xf32> {descant.role = "state", fixed.range = {low = 1.0, high = 2.0, rms = 1.4, change = 0.68}})
    -> (tensor<2xf32> {descant.name = "new", descant.role = "state", descant.updates = "w"}) {
  %p = dataflow.map (i < 2) mul(%x[i], %w[i]) {fixed.range = {low = -1.0, high = 0.75, rms = 0.68}} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %new = dataflow.map (i < 2) add(%w[i], %p[i]) {fixed.range = {low = 1.0, high = 2.25, rms = 1.6}} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %new : tensor<2xf32>
}
