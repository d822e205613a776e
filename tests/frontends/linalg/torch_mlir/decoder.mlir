#map = affine_map<(d0, d1, d2) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map3 = affine_map<(d0, d1, d2) -> (d2)>
#map4 = affine_map<(d0) -> (d0)>
#map5 = affine_map<(d0, d1) -> (d0, 0)>
#map6 = affine_map<(d0, d1) -> (d1)>
#map7 = affine_map<(d0, d1) -> (d0, d1)>
#map8 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map10 = affine_map<(d0, d1, d2, d3) -> ()>
#map11 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map12 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @main(%arg0: tensor<2x5xi64>) -> (tensor<2x5x5xf32>, tensor<2x5xi64>) {
    %c0_i64 = arith.constant 0 : i64
    %c11 = arith.constant 11 : index
    %cst = arith.constant 0.000000e+00 : f64
    %cst_0 = arith.constant 0.000000e+00 : f32
    %cst_1 = arith.constant 0xFF800000 : f32
    %cst_2 = arith.constant 1.000000e+00 : f32
    %cst_3 = arith.constant 5.000000e-01 : f32
    %cst_4 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_5 = arith.constant dense_resource<torch_tensor_5_torch.float32> : tensor<5xf32>
    %cst_6 = arith.constant dense_resource<torch_tensor_5_8_torch.float32> : tensor<5x8xf32>
    %cst_7 = arith.constant dense_resource<torch_tensor_8_24_torch.float32> : tensor<8x24xf32>
    %cst_8 = arith.constant dense_resource<torch_tensor_8_torch.float32_1> : tensor<8xf32>
    %cst_9 = arith.constant dense_resource<torch_tensor_8_torch.float32> : tensor<8xf32>
    %cst_10 = arith.constant 1.000000e-05 : f64
    %cst_11 = arith.constant dense_resource<torch_tensor_11_8_torch.float32> : tensor<11x8xf32>
    %cst_12 = arith.constant 8.000000e+00 : f64
    %cst_13 = arith.constant 8.000000e+00 : f32
    %cst_14 = arith.constant 2.000000e+00 : f32
    %cst_15 = arith.constant 1.41421354 : f32
    %0 = tensor.empty() : tensor<2x5x8xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<2x5xi64>) outs(%0 : tensor<2x5x8xf32>) {
    ^bb0(%in: i64, %out: f32):
      %65 = arith.index_cast %in : i64 to index
      %66 = linalg.index 2 : index
      %67 = arith.cmpi slt, %65, %c11 : index
      cf.assert %67, "index must be smaller than dim size"
      %68 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %68, "index must be larger or equal to 0"
      %extracted = tensor.extract %cst_11[%65, %66] : tensor<11x8xf32>
      linalg.yield %extracted : f32
    } -> tensor<2x5x8xf32>
    %2 = tensor.empty() : tensor<2x5x8xf64>
    %3 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1 : tensor<2x5x8xf32>) outs(%2 : tensor<2x5x8xf64>) {
    ^bb0(%in: f32, %out: f64):
      %65 = arith.extf %in : f32 to f64
      linalg.yield %65 : f64
    } -> tensor<2x5x8xf64>
    %4 = tensor.empty() : tensor<2x5x1xf64>
    %5 = linalg.fill ins(%cst : f64) outs(%4 : tensor<2x5x1xf64>) -> tensor<2x5x1xf64>
    %6 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel", "reduction"]} ins(%3 : tensor<2x5x8xf64>) outs(%5 : tensor<2x5x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %65 = arith.addf %in, %out : f64
      linalg.yield %65 : f64
    } -> tensor<2x5x1xf64>
    %7 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6 : tensor<2x5x1xf64>) outs(%4 : tensor<2x5x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %65 = arith.divf %in, %cst_12 : f64
      linalg.yield %65 : f64
    } -> tensor<2x5x1xf64>
    %8 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%3, %7 : tensor<2x5x8xf64>, tensor<2x5x1xf64>) outs(%2 : tensor<2x5x8xf64>) {
    ^bb0(%in: f64, %in_36: f64, %out: f64):
      %65 = arith.subf %in, %in_36 : f64
      linalg.yield %65 : f64
    } -> tensor<2x5x8xf64>
    %9 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%8, %8 : tensor<2x5x8xf64>, tensor<2x5x8xf64>) outs(%2 : tensor<2x5x8xf64>) {
    ^bb0(%in: f64, %in_36: f64, %out: f64):
      %65 = arith.mulf %in, %in_36 : f64
      linalg.yield %65 : f64
    } -> tensor<2x5x8xf64>
    %10 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel", "reduction"]} ins(%9 : tensor<2x5x8xf64>) outs(%5 : tensor<2x5x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %65 = arith.addf %in, %out : f64
      linalg.yield %65 : f64
    } -> tensor<2x5x1xf64>
    %11 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10 : tensor<2x5x1xf64>) outs(%4 : tensor<2x5x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %65 = arith.divf %in, %cst_12 : f64
      linalg.yield %65 : f64
    } -> tensor<2x5x1xf64>
    %12 = tensor.empty() : tensor<2x5x1xf32>
    %13 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%11 : tensor<2x5x1xf64>) outs(%12 : tensor<2x5x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %65 = arith.truncf %in : f64 to f32
      linalg.yield %65 : f32
    } -> tensor<2x5x1xf32>
    %14 = linalg.fill ins(%cst_0 : f32) outs(%12 : tensor<2x5x1xf32>) -> tensor<2x5x1xf32>
    %15 = linalg.generic {indexing_maps = [#map1, #map2], iterator_types = ["parallel", "parallel", "reduction"]} ins(%1 : tensor<2x5x8xf32>) outs(%14 : tensor<2x5x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %65 = arith.addf %in, %out : f32
      linalg.yield %65 : f32
    } -> tensor<2x5x1xf32>
    %16 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15 : tensor<2x5x1xf32>) outs(%12 : tensor<2x5x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %65 = arith.divf %in, %cst_13 : f32
      linalg.yield %65 : f32
    } -> tensor<2x5x1xf32>
    %17 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%13 : tensor<2x5x1xf32>) outs(%12 : tensor<2x5x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %65 = arith.truncf %cst_10 : f64 to f32
      %66 = arith.addf %in, %65 : f32
      linalg.yield %66 : f32
    } -> tensor<2x5x1xf32>
    %18 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%17 : tensor<2x5x1xf32>) outs(%12 : tensor<2x5x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %65 = math.rsqrt %in : f32
      linalg.yield %65 : f32
    } -> tensor<2x5x1xf32>
    %19 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1, %16 : tensor<2x5x8xf32>, tensor<2x5x1xf32>) outs(%0 : tensor<2x5x8xf32>) {
    ^bb0(%in: f32, %in_36: f32, %out: f32):
      %65 = arith.subf %in, %in_36 : f32
      linalg.yield %65 : f32
    } -> tensor<2x5x8xf32>
    %20 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%19, %18 : tensor<2x5x8xf32>, tensor<2x5x1xf32>) outs(%0 : tensor<2x5x8xf32>) {
    ^bb0(%in: f32, %in_36: f32, %out: f32):
      %65 = arith.mulf %in, %in_36 : f32
      linalg.yield %65 : f32
    } -> tensor<2x5x8xf32>
    %21 = linalg.generic {indexing_maps = [#map1, #map3, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%20, %cst_9 : tensor<2x5x8xf32>, tensor<8xf32>) outs(%0 : tensor<2x5x8xf32>) {
    ^bb0(%in: f32, %in_36: f32, %out: f32):
      %65 = arith.mulf %in, %in_36 : f32
      linalg.yield %65 : f32
    } -> tensor<2x5x8xf32>
    %22 = linalg.generic {indexing_maps = [#map1, #map3, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%21, %cst_8 : tensor<2x5x8xf32>, tensor<8xf32>) outs(%0 : tensor<2x5x8xf32>) {
    ^bb0(%in: f32, %in_36: f32, %out: f32):
      %65 = arith.addf %in, %in_36 : f32
      linalg.yield %65 : f32
    } -> tensor<2x5x8xf32>
    %collapsed = tensor.collapse_shape %22 [[0, 1], [2]] : tensor<2x5x8xf32> into tensor<10x8xf32>
    %23 = tensor.empty() : tensor<10x24xf32>
    %24 = linalg.fill ins(%cst_0 : f32) outs(%23 : tensor<10x24xf32>) -> tensor<10x24xf32>
    %25 = linalg.matmul ins(%collapsed, %cst_7 : tensor<10x8xf32>, tensor<8x24xf32>) outs(%24 : tensor<10x24xf32>) -> tensor<10x24xf32>
    %expanded = tensor.expand_shape %25 [[0, 1], [2]] output_shape [2, 5, 24] : tensor<10x24xf32> into tensor<2x5x24xf32>
    %extracted_slice = tensor.extract_slice %expanded[0, 0, 0] [2, 5, 8] [1, 1, 1] : tensor<2x5x24xf32> to tensor<2x5x8xf32>
    %extracted_slice_16 = tensor.extract_slice %expanded[0, 0, 8] [2, 5, 8] [1, 1, 1] : tensor<2x5x24xf32> to tensor<2x5x8xf32>
    %extracted_slice_17 = tensor.extract_slice %expanded[0, 0, 16] [2, 5, 8] [1, 1, 1] : tensor<2x5x24xf32> to tensor<2x5x8xf32>
    %expanded_18 = tensor.expand_shape %extracted_slice [[0], [1], [2, 3]] output_shape [2, 5, 2, 4] : tensor<2x5x8xf32> into tensor<2x5x2x4xf32>
    %26 = tensor.empty() : tensor<2x2x5x4xf32>
    %transposed = linalg.transpose ins(%expanded_18 : tensor<2x5x2x4xf32>) outs(%26 : tensor<2x2x5x4xf32>) permutation = [0, 2, 1, 3] 
    %expanded_19 = tensor.expand_shape %extracted_slice_16 [[0], [1], [2, 3]] output_shape [2, 5, 2, 4] : tensor<2x5x8xf32> into tensor<2x5x2x4xf32>
    %expanded_20 = tensor.expand_shape %extracted_slice_17 [[0], [1], [2, 3]] output_shape [2, 5, 2, 4] : tensor<2x5x8xf32> into tensor<2x5x2x4xf32>
    %transposed_21 = linalg.transpose ins(%expanded_20 : tensor<2x5x2x4xf32>) outs(%26 : tensor<2x2x5x4xf32>) permutation = [0, 2, 1, 3] 
    %27 = tensor.empty() : tensor<5xi64>
    %28 = linalg.generic {indexing_maps = [#map4], iterator_types = ["parallel"]} outs(%27 : tensor<5xi64>) {
    ^bb0(%out: i64):
      %65 = linalg.index 0 : index
      %66 = arith.index_cast %65 : index to i64
      linalg.yield %66 : i64
    } -> tensor<5xi64>
    %expanded_22 = tensor.expand_shape %28 [[0, 1]] output_shape [5, 1] : tensor<5xi64> into tensor<5x1xi64>
    %29 = tensor.empty() : tensor<5x5xi1>
    %30 = linalg.generic {indexing_maps = [#map5, #map6, #map7], iterator_types = ["parallel", "parallel"]} ins(%expanded_22, %28 : tensor<5x1xi64>, tensor<5xi64>) outs(%29 : tensor<5x5xi1>) {
    ^bb0(%in: i64, %in_36: i64, %out: i1):
      %65 = arith.cmpi slt, %in, %in_36 : i64
      linalg.yield %65 : i1
    } -> tensor<5x5xi1>
    %31 = tensor.empty() : tensor<2x2x4x5xf32>
    %transposed_23 = linalg.transpose ins(%expanded_19 : tensor<2x5x2x4xf32>) outs(%31 : tensor<2x2x4x5xf32>) permutation = [0, 2, 3, 1] 
    %collapsed_24 = tensor.collapse_shape %transposed [[0, 1], [2], [3]] : tensor<2x2x5x4xf32> into tensor<4x5x4xf32>
    %collapsed_25 = tensor.collapse_shape %transposed_23 [[0, 1], [2], [3]] : tensor<2x2x4x5xf32> into tensor<4x4x5xf32>
    %32 = tensor.empty() : tensor<4x5x5xf32>
    %33 = linalg.fill ins(%cst_0 : f32) outs(%32 : tensor<4x5x5xf32>) -> tensor<4x5x5xf32>
    %34 = linalg.batch_matmul ins(%collapsed_24, %collapsed_25 : tensor<4x5x4xf32>, tensor<4x4x5xf32>) outs(%33 : tensor<4x5x5xf32>) -> tensor<4x5x5xf32>
    %expanded_26 = tensor.expand_shape %34 [[0, 1], [2], [3]] output_shape [2, 2, 5, 5] : tensor<4x5x5xf32> into tensor<2x2x5x5xf32>
    %35 = tensor.empty() : tensor<2x2x5x5xf32>
    %36 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_26 : tensor<2x2x5x5xf32>) outs(%35 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: f32, %out: f32):
      %65 = arith.divf %in, %cst_14 : f32
      linalg.yield %65 : f32
    } -> tensor<2x2x5x5xf32>
    %37 = linalg.generic {indexing_maps = [#map9, #map10, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%30, %cst_4, %36 : tensor<5x5xi1>, tensor<f32>, tensor<2x2x5x5xf32>) outs(%35 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: i1, %in_36: f32, %in_37: f32, %out: f32):
      %65 = arith.select %in, %in_36, %in_37 : f32
      linalg.yield %65 : f32
    } -> tensor<2x2x5x5xf32>
    %38 = tensor.empty() : tensor<2x2x5xi64>
    %39 = linalg.fill ins(%c0_i64 : i64) outs(%38 : tensor<2x2x5xi64>) -> tensor<2x2x5xi64>
    %40 = tensor.empty() : tensor<2x2x5xf32>
    %41 = linalg.fill ins(%cst_1 : f32) outs(%40 : tensor<2x2x5xf32>) -> tensor<2x2x5xf32>
    %42:2 = linalg.generic {indexing_maps = [#map8, #map11, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%37 : tensor<2x2x5x5xf32>) outs(%41, %39 : tensor<2x2x5xf32>, tensor<2x2x5xi64>) {
    ^bb0(%in: f32, %out: f32, %out_36: i64):
      %65 = linalg.index 3 : index
      %66 = arith.index_cast %65 : index to i64
      %67 = arith.maximumf %in, %out : f32
      %68 = arith.cmpf ogt, %in, %out : f32
      %69 = arith.select %68, %66, %out_36 : i64
      linalg.yield %67, %69 : f32, i64
    } -> (tensor<2x2x5xf32>, tensor<2x2x5xi64>)
    %expanded_27 = tensor.expand_shape %42#0 [[0], [1], [2, 3]] output_shape [2, 2, 5, 1] : tensor<2x2x5xf32> into tensor<2x2x5x1xf32>
    %43 = linalg.generic {indexing_maps = [#map8, #map12, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%37, %expanded_27 : tensor<2x2x5x5xf32>, tensor<2x2x5x1xf32>) outs(%35 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: f32, %in_36: f32, %out: f32):
      %65 = arith.subf %in, %in_36 : f32
      linalg.yield %65 : f32
    } -> tensor<2x2x5x5xf32>
    %44 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%43 : tensor<2x2x5x5xf32>) outs(%35 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: f32, %out: f32):
      %65 = math.exp %in : f32
      linalg.yield %65 : f32
    } -> tensor<2x2x5x5xf32>
    %45 = tensor.empty() : tensor<2x2x5x1xf32>
    %46 = linalg.fill ins(%cst_0 : f32) outs(%45 : tensor<2x2x5x1xf32>) -> tensor<2x2x5x1xf32>
    %47 = linalg.generic {indexing_maps = [#map8, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%44 : tensor<2x2x5x5xf32>) outs(%46 : tensor<2x2x5x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %65 = arith.addf %in, %out : f32
      linalg.yield %65 : f32
    } -> tensor<2x2x5x1xf32>
    %48 = linalg.generic {indexing_maps = [#map8, #map12, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%44, %47 : tensor<2x2x5x5xf32>, tensor<2x2x5x1xf32>) outs(%35 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: f32, %in_36: f32, %out: f32):
      %65 = arith.divf %in, %in_36 : f32
      linalg.yield %65 : f32
    } -> tensor<2x2x5x5xf32>
    %collapsed_28 = tensor.collapse_shape %48 [[0, 1], [2], [3]] : tensor<2x2x5x5xf32> into tensor<4x5x5xf32>
    %collapsed_29 = tensor.collapse_shape %transposed_21 [[0, 1], [2], [3]] : tensor<2x2x5x4xf32> into tensor<4x5x4xf32>
    %49 = tensor.empty() : tensor<4x5x4xf32>
    %50 = linalg.fill ins(%cst_0 : f32) outs(%49 : tensor<4x5x4xf32>) -> tensor<4x5x4xf32>
    %51 = linalg.batch_matmul ins(%collapsed_28, %collapsed_29 : tensor<4x5x5xf32>, tensor<4x5x4xf32>) outs(%50 : tensor<4x5x4xf32>) -> tensor<4x5x4xf32>
    %expanded_30 = tensor.expand_shape %51 [[0, 1], [2], [3]] output_shape [2, 2, 5, 4] : tensor<4x5x4xf32> into tensor<2x2x5x4xf32>
    %52 = tensor.empty() : tensor<2x5x2x4xf32>
    %transposed_31 = linalg.transpose ins(%expanded_30 : tensor<2x2x5x4xf32>) outs(%52 : tensor<2x5x2x4xf32>) permutation = [0, 2, 1, 3] 
    %collapsed_32 = tensor.collapse_shape %transposed_31 [[0], [1], [2, 3]] : tensor<2x5x2x4xf32> into tensor<2x5x8xf32>
    %53 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%22, %collapsed_32 : tensor<2x5x8xf32>, tensor<2x5x8xf32>) outs(%0 : tensor<2x5x8xf32>) {
    ^bb0(%in: f32, %in_36: f32, %out: f32):
      %65 = arith.addf %in, %in_36 : f32
      linalg.yield %65 : f32
    } -> tensor<2x5x8xf32>
    %54 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%53 : tensor<2x5x8xf32>) outs(%0 : tensor<2x5x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %65 = arith.divf %in, %cst_15 : f32
      %66 = math.erf %65 : f32
      %67 = arith.addf %66, %cst_2 : f32
      %68 = arith.mulf %67, %cst_3 : f32
      %69 = arith.mulf %in, %68 : f32
      linalg.yield %69 : f32
    } -> tensor<2x5x8xf32>
    %collapsed_33 = tensor.collapse_shape %54 [[0, 1], [2]] : tensor<2x5x8xf32> into tensor<10x8xf32>
    %55 = tensor.empty() : tensor<8x5xf32>
    %transposed_34 = linalg.transpose ins(%cst_6 : tensor<5x8xf32>) outs(%55 : tensor<8x5xf32>) permutation = [1, 0] 
    %56 = tensor.empty() : tensor<10x5xf32>
    %57 = linalg.fill ins(%cst_0 : f32) outs(%56 : tensor<10x5xf32>) -> tensor<10x5xf32>
    %58 = linalg.matmul ins(%collapsed_33, %transposed_34 : tensor<10x8xf32>, tensor<8x5xf32>) outs(%57 : tensor<10x5xf32>) -> tensor<10x5xf32>
    %59 = linalg.generic {indexing_maps = [#map7, #map6, #map7], iterator_types = ["parallel", "parallel"]} ins(%58, %cst_5 : tensor<10x5xf32>, tensor<5xf32>) outs(%56 : tensor<10x5xf32>) {
    ^bb0(%in: f32, %in_36: f32, %out: f32):
      %65 = arith.addf %in, %in_36 : f32
      linalg.yield %65 : f32
    } -> tensor<10x5xf32>
    %expanded_35 = tensor.expand_shape %59 [[0, 1], [2]] output_shape [2, 5, 5] : tensor<10x5xf32> into tensor<2x5x5xf32>
    %60 = tensor.empty() : tensor<2x5xi64>
    %61 = linalg.fill ins(%c0_i64 : i64) outs(%60 : tensor<2x5xi64>) -> tensor<2x5xi64>
    %62 = tensor.empty() : tensor<2x5xf32>
    %63 = linalg.fill ins(%cst_1 : f32) outs(%62 : tensor<2x5xf32>) -> tensor<2x5xf32>
    %64:2 = linalg.generic {indexing_maps = [#map1, #map, #map], iterator_types = ["parallel", "parallel", "reduction"]} ins(%expanded_35 : tensor<2x5x5xf32>) outs(%63, %61 : tensor<2x5xf32>, tensor<2x5xi64>) {
    ^bb0(%in: f32, %out: f32, %out_36: i64):
      %65 = linalg.index 2 : index
      %66 = arith.index_cast %65 : index to i64
      %67 = arith.maximumf %in, %out : f32
      %68 = arith.cmpf ogt, %in, %out : f32
      %69 = arith.select %68, %66, %out_36 : i64
      linalg.yield %67, %69 : f32, i64
    } -> (tensor<2x5xf32>, tensor<2x5xi64>)
    return %expanded_35, %64#1 : tensor<2x5x5xf32>, tensor<2x5xi64>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_5_torch.float32: "0x040000007E9BBEBCF442243EBD43B33ED953DDBD19BC443E",
      torch_tensor_5_8_torch.float32: "0x040000000CB8B43EF7B8ADBE6548A1BEE15C5E3ED459173D0A16A73C617B48BEC8DD17BE0EB6D3BD4A57B0BE7584963C3D0F803DFAEE9CB998D3E93DA8C2AB3E4785C03D498804BEEEFE14BE65A267BED6F87ABE9F3969BD7A1080BDB30E213EA8BF1ABE2D4F903E0D097EBEAEB5833ACEB8A23EC000B43E20B751BEA9FA803D580F2B3D10BE29BE3D2AFABD861EC43DC4BF7BBE73F06E3DBFA91C3E2BAB0EBEB35C963E",
      torch_tensor_8_24_torch.float32: "0x04000000CF8BA7BDF7EBD0BD1D1C263F4DD32D3FBC23B13EE94EE33DB02ABD3D7377A7BEAB8CE3BED7E1FFBEADB9953E119524BE43976CBDDD350FBDC5794A3DFD654E3F65E13DBE3BB0303F315C723EB4F747BD94E37EBE09C1773E81A4623B4111AABE2C966C3D8320133F48960BBED496853E69C701BF49D3D6BD219082BE491F22BED90B343F6FD0BFBEAED3813EC5E460BF446F393ED54B12BDCF4D2FBE8CA840BE47D692BEFF0C5B3EC22D943D0901343EFFFAD9BE15981BBD498B86BEF97367BD76D38BBE6243A2BE36D5013EA53BAE3D8D68313D45FFE53E0894383E57C2A1BE3B19DBBE75CD92BD2C0E813ED97140BC396C293E4B708FBEFD1F0A3E646D983E1A8A26BD333BF7BD6F5207BF13601ABE23F5BB3D0FF14F3E83A4D4BE590B553F6F5C123FF2D880BEAAEC073FEB55FA3DDB2ACEBD679D313ED36B13BE236D21BE23B0F0BD882F053F095F8CBE1CB136BF71EC073DF1146EBE33E2A23E00387A3E5C0CABBEC71AEEBEB5EB0D3EA106B73D08314FBD3984873E89FB04BEA90BDA3EF776E1BDBFB50A3E5C7B6E3EDBA0213F0CC3ABBEA1730D3E7CECA73ED701AA3E5FAEB0BEE155B43ED824F6BEB8A8D8BD2812C0BD49E0ED3C551DE4BEA864B33E5BCBD8BEFCE6C63EC0389ABCE08C5A3E0827CFBDA33514BD3866473E0446B33ED36A39BED9A347BE1DDE853E9C05E7BE69B82E3D71B7EA3E2B63AB3DF816BE3D74F75EBF3438BC3D9027B93D6437B2BE3E4E203FD13C1E3F499E703E6BD0263CAD8CF53E84B99E3E9507CB3E0970A4BEF949FABD8942E43E5B542FBF4F82333E2FEF51BE43E4DF3E1B87863E776CD2BE70181B3EF32EF5BE4B5506BDC5B4253E7DD189BE035F0F3F18FE4B3E0D15A3BD6733ECBD810C173F1BB3B5BE99D09CBD63351ABF3B253EBEF7009BBDB36D603E387E21BD65CC663E1F6A1ABF2B656C3E0C2A3ABE039B24BE0C28B53EB1B359BE05A0153EEA93A43EB944A2BEE01637BF63255FBD298C423FA76B9B3D08A1483CB83AFB3DA78CA63EEEC8293EA94FB73DE4F4B9BDE19D9F3E69A4FEBE03FB41BE9D559EBE0591343F2F8508BBC5C7983E",
      torch_tensor_8_torch.float32_1: "0x040000000000000000000000000000000000000000000000000000000000000000000000",
      torch_tensor_8_torch.float32: "0x040000000000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F",
      torch_tensor_11_8_torch.float32: "0x040000007E9CAABE58F0C5BF2E1F71BC77D09C3F5CFCCB3FE7D4D0BF91A9863FF283F23DA8D68A3E969C2FBFEABF8BBF54FFD63FA97D61BF087D143F9055163FEEB6693FDD48A7BF93D434BF4A2828BE24B278BFB2F283BF17B4253F4EAABABF863690BE1A0300C0D6371AC063B0603E4374D9BF359BA73F4FA5D4BF3900DE3F0DBA2A3F6E7822BF9D83793FF5E0563E94DBF43C38C8DA3F51CB39BFCF03BABFC7CE42BDBA0DA0BFCDA2923F82453D3FCB68A03F8898E3BE1186513F763D4C3C4EC4793F96ABCEBF8E4B1EC01718143D3137AFBE2E6DC3BE71F968BDDD7F60BF99B4053FC73D5940849AD5BFA1C7023FA36C92BEE88BAB3E0A02963FA7CBCEBE000EA7BE5DCDFABEA31996BF36E22FBF516E15C07D98C03DA1EE4EBE260C4840D5B4363EAF4B22BF8816E13F3C4F14BFA843053F75A7883FF606C8BF07915FBF61A38B3B0E8A0BC02B6C16BE53BE383FD7DD9F3E104CA43E31C8C8BF78D5583EA53E8B3E"
    }
  }
#-}
