// Stock xdsl-opt knows the dialects, the passes and the target.
// RUN: xdsl-opt %s -p convert-graph-to-dataflow,convert-dataflow-to-tabla,tabla-scalarize -t tabla-json | filecheck %s
// RUN: descant-opt %s -t tabla-json -o %t.json && filecheck %s < %t.json
// RUN: descant-opt %t.json -t 'tabla-json{dialect=legacy}' | filecheck %s --check-prefix LEGACY

func.func @main(%w: tensor<2xf32> {descant.name = "W:0", descant.role = "state"})
    -> (tensor<2xf32> {descant.name = "new", descant.role = "state", descant.updates = "W:0"}) {
  %three = graph.constant dense<3.0> : tensor<f32>
  %y = graph.mul %three, %w : (tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK:      {"id":0,"parents":[],"dataType":null,"children":[2,3,4],{{.*}}"descant":{"version":1
// CHECK-NEXT: {"id":1,"parents":[5,6],
// CHECK-NEXT: {"id":2,"parents":[0],"dataType":"state","children":[5],"dfg_node_name":"W:0/W:0(0,)","operation":"W:0(0,)"},
// CHECK-NEXT: {"id":3,
// CHECK-NEXT: {"id":4,"parents":[0],"dataType":"constant","children":[5,6],"dfg_node_name":3,"computed":3,"operation":"3","value":3.0},
// CHECK-NEXT: {"id":5,"parents":[2,4],"dataType":"state","children":[1],{{.*}},"operation":"*","result":"new(0,)"},

// LEGACY: {"children":[5],"dataType":"model","dist2sink":2,"id":2,"operation":"W:0[0]","parents":[0]},
