// RUN: VERIFY

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{the subscript i + 1 reaches 3, outside axis 0 of tensor<3xf32>}}
  %0 = dataflow.map (i < 3) %x[i + 1] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{reaches -1, outside axis 0}}
  %0 = dataflow.map (i < 3) %x[1 - i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{a subscript may only divide by a positive constant}}
  %0 = dataflow.map (i < 3) %x[i mod 0] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{a subscript multiplies and divides by constants}}
  %0 = dataflow.map (i < 3) %x[i * i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{'j' is not one of this op's indices}}
  %0 = dataflow.map (i < 3) %x[j] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{the index 'i' is declared twice}}
  %0 = dataflow.map (i < 3, i < 3) %x[i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{tensor<3xf32> takes 1 subscripts, not 2}}
  %0 = dataflow.map (i < 3) %x[i, i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{the result must be tensor<2xf32>, not tensor<3xf32>}}
  %0 = dataflow.map (i < 2) %x[i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{'frob' is not a function}}
  %0 = dataflow.map (i < 3) frob(%x[i]) : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{add takes 2 operands, not 1}}
  %0 = dataflow.map (i < 3) add(%x[i]) : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{a subscript that is read from a tensor must be an integer}}
  %0 = dataflow.map (i < 3) %x[%x[i]] : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{'median' is not one of sum, prod, max, min}}
  %0 = dataflow.reduce median (i < 3) %x[i] : (tensor<3xf32>) -> tensor<f32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  %0 = dataflow.reduce sum (i < 3) %x[i] : (tensor<3xf32>) -> tensor<3xf32>
  // expected-error@below {{0 indices are kept, so the result cannot be tensor<3xf32>}}
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>, %y: tensor<i32>) {
  // expected-error@below {{cannot write int32 into a tensor of float32}}
  %0 = dataflow.write %x[0] = %y : (tensor<3xf32>, tensor<i32>) -> tensor<3xf32>
  func.return
}
