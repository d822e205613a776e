// RUN: descant-opt %s | descant-opt -p convert-graph-to-dataflow | filecheck %s
// RUN: descant-opt %s | xdsl-opt | filecheck %s --check-prefix STOCK

func.func @main() -> tensor<65xi8> {
  %w = graph.constant "w" dense<[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64]> : tensor<65xi8>
  func.return %w : tensor<65xi8>
}

// CHECK:      dataflow.constant "w" elided : tensor<65xi8> resource<descant_array_0>
// CHECK:      {-#
// CHECK-NEXT:   dialect_resources: {
// CHECK-NEXT:     builtin: {
// CHECK-NEXT:       descant_array_0: "0x10000000000102{{.*}}3E3F40"

// STOCK: graph.constant "w" elided : tensor<65xi8>
