// RUN: descant-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{nothing defines the size n}}
  %y = size.iota : tensor<?xi64, #descant.sizes<n>>
  func.return
}

// -----

func.func @f(%x: tensor<?xf32, #descant.sizes<n>>, %count: tensor<i64>) {
  // expected-error@+1 {{the size n is defined already}}
  size.bind "n" = %count : tensor<i64>
  func.return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error@+1 {{the first size of its first result must be a new symbol}}
  %y = size.nonzero %x : (tensor<3xf32>) -> tensor<3xi64>
  func.return
}

// -----

// expected-error@+1 {{no argument has the size n by itself}}
func.func @f(%x: tensor<?xf32, #descant.sizes<2 * n>>) {
  func.return
}
