// RUN: descant-opt %s -p canonicalize | filecheck %s

// CHECK-LABEL: @constants
// CHECK-NEXT:    tabla.constant dense<[0.0, 1.0]> : tensor<2xf32>
// CHECK-NEXT:    func.return
func.func @constants() -> tensor<2xf32> {
  %a = tabla.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = tabla.gt (i < 2) %a[i], %a[0] : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @adding_zero_is_wiring
// CHECK-NEXT:    %y = tabla.sqrt (i < 2) %x[i + 1]
// CHECK-NEXT:    func.return
func.func @adding_zero_is_wiring(%x: tensor<3xf32>) -> tensor<2xf32> {
  %zero = tabla.constant dense<0.0> : tensor<f32>
  %a = tabla.add (i < 2) %zero, %x[i + 1] : (tensor<f32>, tensor<3xf32>) -> tensor<2xf32>
  %y = tabla.sqrt (i < 2) %a[i] : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}
