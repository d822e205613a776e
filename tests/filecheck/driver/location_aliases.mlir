// RUN: descant-opt %s --no-implicit-module --mlir-print-debuginfo | filecheck %s

// CHECK:      func.func @main(%arg0: tensor<3xf32> {descant.name = "x"} loc("in"))
// CHECK-NEXT:   graph.neg {{.*}} loc(callsite("inner"("a.py":3:4) at "b.py":10:2))
// CHECK-NEXT:   graph.relu {{.*}} loc(fused<"cse">["c.py":1:2, "d.py":7:0])
// CHECK-NEXT:   graph.abs {{.*}}"Gemm"
// CHECK-NEXT:   graph.neg {{.*}} loc(unknown)
// CHECK-NEXT:   func.return {{.*}} loc("l.mlir":7:3)
// CHECK-NEXT: } loc("l.mlir":2:1)
// CHECK-NEXT: func.func @later(%arg0: tensor<f32> loc("l.mlir":1:1))
// CHECK:      } loc("l.mlir":0:0)

// As `mlir-opt --mlir-print-debuginfo` 21.1.8 printed it, but for @later.
#loc3 = loc("in")
module {
  func.func @main(%arg0: tensor<3xf32> {descant.name = "x"} loc("in")) -> tensor<3xf32> {
    %0 = "graph.neg"(%arg0) : (tensor<3xf32>) -> tensor<3xf32> loc(#loc14)
    %1 = "graph.relu"(%0) : (tensor<3xf32>) -> tensor<3xf32> loc(#loc12)
    %2 = "graph.abs"(%1) : (tensor<3xf32>) -> tensor<3xf32> loc(#loc13)
    %3 = "graph.neg"(%2) : (tensor<3xf32>) -> tensor<3xf32> loc(#loc9)
    return %3 : tensor<3xf32> loc(#loc10)
  } loc(#loc2)
  func.func @later(%arg0: tensor<f32> loc(#loc1)) {
    return
  }
} loc(#loc)
#loc = loc("l.mlir":0:0)
#loc1 = loc("l.mlir":1:1)
#loc2 = loc("l.mlir":2:1)
#loc4 = loc("a.py":3:4)
#loc5 = loc("b.py":10:2 to 11:5)
#loc6 = loc("c.py":1:2 to :9)
#loc7 = loc("d.py":7:0)
#loc8 = loc("Gemm")
#loc9 = loc(unknown)
#loc10 = loc("l.mlir":7:3)
#loc11 = loc("inner"(#loc4))
#loc12 = loc(fused<"cse">[#loc6, #loc7])
#loc13 = loc("fc1"(#loc8))
#loc14 = loc(callsite(#loc11 at #loc5))
