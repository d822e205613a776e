// RUN: %python -c "import numpy; numpy.savez(r'%t.npz', x=[[0.5, -0.5], [0.5, 0.25]], w=[1, 2])"
// RUN: descant-opt %s -p 'record-ranges{inputs="%t.npz"}' | filecheck %s
// RUN: descant-opt %s -p 'record-ranges{inputs="%t.npz" epochs=2}' | filecheck %s --check-prefix=TWICE

// The state is carried: w[0] goes from 1 to 1.5 and 2.25, and in a second epoch on to 5.0625.
// CHECK:      descant.role = "state", fixed.range = {low = 1.000000e+00 : f64, high = 2.000000e+00 : f64, rms = {{.*}}, change = 0.684
// CHECK-NEXT: mul({{.*}} {fixed.range = {low = -1.000000e+00 : f64, high = 7.500000e-01 : f64, rms = 0.684{{.*}}, exact = 2
// CHECK-NEXT: add({{.*}} high = 2.250000e+00
// TWICE:      add({{.*}} high = 5.062500e+00
func.func @main(%x: tensor<2xf32>, %w: tensor<2xf32> {descant.role = "state"})
    -> (tensor<2xf32> {descant.name = "new", descant.role = "state", descant.updates = "w"}) {
  %p = dataflow.map (i < 2) mul(%x[i], %w[i]) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %new = dataflow.map (i < 2) add(%w[i], %p[i]) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %new : tensor<2xf32>
}
