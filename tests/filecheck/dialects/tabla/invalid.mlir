// RUN: VERIFY

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{tabla.add: it takes 2 operands, not 1}}
  %0 = tabla.add (i < 3) %x[i] : (tensor<3xf32>) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{int32 cannot hold a float32}}
  %0 = tabla.wire (i < 3) %x[i] : (tensor<3xf32>) -> tensor<3xi32>
  func.return
}

// -----

func.func @f(%x: tensor<i32>) {
  // expected-error@below {{it gives floats, not int32}}
  %0 = tabla.sqrt %x : (tensor<i32>) -> tensor<i32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>, %k: tensor<i64>) {
  // expected-error@below {{TABLA's wiring cannot depend on data}}
  %0 = tabla.wire %x[%k] : (tensor<3xf32>, tensor<i64>) -> tensor<f32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{a tree needs at least one term}}
  %0 = tabla.tree sum (i < 0) %x[i] : (tensor<3xf32>) -> tensor<f32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{3 elements do not fill tensor<4xf32>}}
  %0 = tabla.pack %x : (tensor<3xf32>) -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@below {{picks must list 2 positions among the 3 elements}}
  %0 = tabla.pack %x {picks = #descant.array<dense<[0, 3]> : tensor<2xi32>>} : (tensor<3xf32>) -> tensor<2xf32>
  func.return
}
