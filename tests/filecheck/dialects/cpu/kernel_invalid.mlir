// RUN: descant-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{its body reads a value that is not its operand}}
  %y = cpu.kernel  : () -> tensor<3xf32> {
    %b = dataflow.map (i < 3) neg(%x[i]) : (tensor<3xf32>) -> tensor<3xf32>
    flow.yield %b : tensor<3xf32>
  }
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{it must yield the results of its root}}
  %y = cpu.kernel %x : (tensor<3xf32>) -> tensor<3xf32> {
    %b = dataflow.map (i < 3) neg(%x[i]) : (tensor<3xf32>) -> tensor<3xf32>
    flow.yield %x : tensor<3xf32>
  }
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{graph.neg cannot be fused into dataflow.map}}
  %y = cpu.kernel %x : (tensor<3xf32>) -> tensor<3xf32> {
    %a = graph.neg %x : (tensor<3xf32>) -> tensor<3xf32>
    %b = dataflow.map (i < 3) neg(%a[i]) : (tensor<3xf32>) -> tensor<3xf32>
    flow.yield %b : tensor<3xf32>
  }
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{there is no code for graph.neg, so it must be marked interpreted}}
  %y = cpu.kernel %x : (tensor<3xf32>) -> tensor<3xf32> {
    %b = graph.neg %x : (tensor<3xf32>) -> tensor<3xf32>
    flow.yield %b : tensor<3xf32>
  }
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{only a write or a view can be in_place}}
  %y = cpu.kernel %x attributes {in_place} : (tensor<3xf32>) -> tensor<3xf32> {
    %b = dataflow.map (i < 3) neg(%x[i]) : (tensor<3xf32>) -> tensor<3xf32>
    flow.yield %b : tensor<3xf32>
  }
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{must be a multiple of 64, not 8}}
  %y = cpu.kernel %x attributes {offset = 8 : i64} : (tensor<3xf32>) -> tensor<3xf32> {
    %b = dataflow.map (i < 3) neg(%x[i]) : (tensor<3xf32>) -> tensor<3xf32>
    flow.yield %b : tensor<3xf32>
  }
  func.return
}
