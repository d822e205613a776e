// The ops that the exporters' files in these tests do not have.
!matrix = tensor<3x4xf32>
!ints = tensor<4xi32>
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func private @rounded(%x: !matrix) -> !matrix {
  %away = math.round %x : !matrix
  %cut = math.trunc %x : !matrix
  %signed = math.copysign %away, %cut : !matrix
  %power = math.exp2 %cut fastmath<contract> : !matrix
  %y = math.fma %signed, %power, %cut : !matrix
  return %y : !matrix
}

func.func @main(%x: !matrix, %a: !ints, %b: !ints)
    -> (!matrix, !matrix, !ints, tensor<3xf32>, tensor<3xi32>, tensor<4xf32>, !matrix, !matrix) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %rounded = func.call @rounded(%x) : (!matrix) -> !matrix
  %empty = tensor.empty() : !matrix
  %softmax = linalg.softmax dimension(1) ins(%x : !matrix) outs(%empty : !matrix) -> !matrix

  %floor = arith.floordivsi %a, %b : !ints
  %ceiling = arith.ceildivsi %a, %b : !ints
  %unsigned = arith.divui %ceiling, %b : !ints
  %below = arith.cmpi ult, %a, %b : !ints
  %mask = arith.extsi %below : tensor<4xi1> to !ints
  %partial = arith.addi %floor, %unsigned : !ints
  %integers = arith.xori %partial, %mask : !ints

  // The first row never passes its start, and the last has a tie.
  %start = arith.constant dense<2.0> : tensor<3xf32>
  %nowhere = arith.constant dense<-1> : tensor<3xi32>
  %best:2 = linalg.generic {indexing_maps = [#each, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : !matrix) outs(%start, %nowhere : tensor<3xf32>, tensor<3xi32>) {
  ^bb0(%in: f32, %most: f32, %place: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %wins = arith.cmpf ogt, %in, %most : f32
    %value = arith.select %wins, %in, %most : f32
    %position = arith.select %wins, %here, %place : i32
    linalg.yield %value, %position : f32, i32
  } -> (tensor<3xf32>, tensor<3xi32>)

  %first = tensor.extract_slice %x[0, 0] [1, 4] [1, 1] : !matrix to tensor<4xf32>
  %product = scf.for %i = %c1 to %c3 step %c1 iter_args(%so_far = %first) -> (tensor<4xf32>) {
    %next = tensor.extract_slice %x[%i, 0] [1, 4] [1, 1] : !matrix to tensor<4xf32>
    %both = arith.mulf %so_far, %next : tensor<4xf32>
    scf.yield %both : tensor<4xf32>
  }
  %replaced = tensor.insert_slice %best#0 into %x[0, 2] [3, 1] [1, 1] : tensor<3xf32> into !matrix

  %turned = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel", "parallel"]} outs(%empty : !matrix) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %k = affine.apply affine_map<(i, j) -> ((i + j * 3) mod 4)>(%i, %j)
    %element = tensor.extract %x[%i, %k] : !matrix
    linalg.yield %element : f32
  } -> !matrix
  return %rounded, %softmax, %integers, %best#0, %best#1, %product, %replaced, %turned
    : !matrix, !matrix, !ints, tensor<3xf32>, tensor<3xi32>, tensor<4xf32>, !matrix, !matrix
}
