// RUN: descant-opt %s -p canonicalize | filecheck %s

// CHECK-LABEL: @constants
// CHECK-NEXT:    dataflow.constant dense<10> : tensor<i32>
// CHECK-NEXT:    func.return
func.func @constants() -> tensor<i32> {
  %a = dataflow.constant dense<[1, 2, 3]> : tensor<3xi32>
  %y = dataflow.reduce sum (i < 3) mul(%a[i], %a[2 - i]) : (tensor<3xi32>, tensor<3xi32>) -> tensor<i32>
  func.return %y : tensor<i32>
}

// CHECK-LABEL: @reads_go_through_copies
// CHECK-NEXT:    %y = dataflow.map (i < 2) neg(%x[1, i + 1])
// CHECK-NEXT:    func.return
func.func @reads_go_through_copies(%x: tensor<2x3xf32>) -> tensor<2xf32> {
  %one = dataflow.constant dense<1.0> : tensor<f32>
  %t = dataflow.map (i < 3, j < 2) mul(%one, %x[j, i]) : (tensor<f32>, tensor<2x3xf32>) -> tensor<3x2xf32>
  %y = dataflow.map (i < 2) neg(%t[i + 1, 1]) : (tensor<3x2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @a_whole_write
// CHECK-NEXT:    func.return %new
func.func @a_whole_write(%old: tensor<3xf32>, %new: tensor<3xf32>) -> tensor<3xf32> {
  %y = dataflow.write (i < 3) %old[i] = %new[i] : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}
