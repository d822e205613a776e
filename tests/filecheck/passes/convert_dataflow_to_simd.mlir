// RUN: descant-opt %s -p convert-dataflow-to-simd | filecheck %s

// An op with a literal uses the stage that takes its number from the instruction.
// CHECK-LABEL: @literals
// CHECK-NEXT:    %a = simd.map (i < 3) %x[i] shift -3 :
// CHECK-NEXT:    %b = simd.map (i < 3) %a[i] clamp 8 to 2147483647 :
// CHECK-NEXT:    simd.map (i < 3) lt(%x[i], %b[i]) :
func.func @literals(%x: tensor<3xi32>) -> tensor<3xi1> {
  %eight = dataflow.constant dense<8> : tensor<i32>
  %a = dataflow.map (i < 3) mul(%eight, %x[i]) : (tensor<i32>, tensor<3xi32>) -> tensor<3xi32>
  %b = dataflow.map (i < 3) max(%a[i], %eight) : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
  %c = dataflow.map (i < 3) gt(%b[i], %x[i]) : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi1>
  func.return %c : tensor<3xi1>
}

// CHECK-LABEL: @a_computed_index
// CHECK:         %[[HIT:.*]] = simd.map (i < 3) eq(%k, %{{.*}}[i])
// CHECK:         simd.reduce sum (i < 3) select(%[[HIT]][i], %x[i],
func.func @a_computed_index(%x: tensor<3xi32>, %k: tensor<i32>) -> tensor<i32> {
  %y = dataflow.map %x[%k] : (tensor<3xi32>, tensor<i32>) -> tensor<i32>
  func.return %y : tensor<i32>
}

// The argument is copied, since a write is in place.
// CHECK-LABEL: @overlapping_windows
// CHECK-NEXT:    simd.map (i < 4) %t[i]
// CHECK-NEXT:    simd.write (i < 3, j < 1) %{{.*}}[i] = sum %x[i]
// CHECK-NEXT:    simd.write (i < 3, j < 1) %{{.*}}[i + 1] = sum %x[i]
func.func @overlapping_windows(%t: tensor<4xi32>, %x: tensor<3xi32>) -> tensor<4xi32> {
  %y = dataflow.write (i < 3, j < 2) %t[i + j] = sum %x[i] : (tensor<4xi32>, tensor<3xi32>) -> tensor<4xi32>
  func.return %y : tensor<4xi32>
}
