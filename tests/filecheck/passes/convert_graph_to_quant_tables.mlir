// RUN: descant-opt %s -p 'convert-graph-to-quant{profile="%S/Inputs/ranges.json"}' | filecheck %s
// RUN: descant-opt %s -p 'convert-graph-to-quant{profile="%S/Inputs/ranges.json" tables=ui8fused}' | filecheck %s --check-prefix=FUSED

// An embedding table is stored in integers, and only the rows that are read become floats.
// CHECK:      graph.constant "table.q" dense<{{\[\[}}0, 127], [-127, 64]]> : tensor<2x2xi8>
// CHECK-NEXT: quant.scast
// CHECK-NEXT: %[[ROWS:.*]] = graph.gather {{.*}} -> tensor<3x2x!quant.uniform<i8:f32:1, {5.0e-01, 1.0e+00}>>
// CHECK-NEXT: quant.dcast %[[ROWS]]

// A fused row ends in its own scale and offset. For the second, they are the bytes of 0.5 and -63.5.
// FUSED:      graph.constant "table.q" {{.*}} [0, 255, 0, 0, 0, 63, 0, 0, 126, 194]]> : tensor<2x10xui8>
// FUSED-NEXT: quant.scast
// FUSED-NEXT: %[[ROWS:.*]] = graph.gather {{.*}} -> tensor<3x10x!quant.fused_rows<u8:f32>>
// FUSED-NEXT: quant.decode_rows %[[ROWS]]
func.func @main(%i: tensor<3xi64>) -> tensor<3x2xf32> {
  %table = graph.constant "table" dense<[[0.0, 127.0], [-63.5, 64.0]]> : tensor<2x2xf32>
  %y = graph.gather %table, %i {axis = 0 : i64} : (tensor<2x2xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}
