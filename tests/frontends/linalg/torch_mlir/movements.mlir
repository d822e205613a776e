#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, 0, d2, d3)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d0, d2, d3)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map4 = affine_map<(d0) -> (d0)>
#map5 = affine_map<(d0, d1) -> (0, d1)>
#map6 = affine_map<(d0, d1) -> (d0, 0)>
#map7 = affine_map<(d0, d1) -> (d0, d1)>
#map8 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map9 = affine_map<(d0, d1, d2, d3) -> ()>
#map10 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>
module {
  func.func @main(%arg0: tensor<1x2x4x4xf32>) -> (tensor<1x2x6x4xf32>, tensor<1x2x8x8xf32>, tensor<1x2x6x4xf32>, tensor<1x3x9x9xf32>, tensor<1x4x4xf32>, tensor<1x2x4x4xf32>, tensor<1x2x4x4xi32>, tensor<1x4x4xi1>, tensor<1x2x4xi64>) {
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 1.000000e+00 : f32
    %cst_1 = arith.constant 0.000000e+00 : f64
    %false = arith.constant false
    %cst_2 = arith.constant 0x7F800000 : f32
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_4 = arith.constant dense_resource<torch_tensor_3_torch.float32> : tensor<3xf32>
    %cst_5 = arith.constant dense_resource<torch_tensor_2_3_3_3_torch.float32> : tensor<2x3x3x3xf32>
    %c3 = arith.constant 3 : index
    %c0 = arith.constant 0 : index
    %cst_6 = arith.constant 2.000000e+00 : f32
    %cst_7 = arith.constant 3.000000e+00 : f32
    %c2 = arith.constant 2 : index
    %cst_8 = arith.constant 2.000000e+00 : f64
    %cst_9 = arith.constant -1.000000e+00 : f32
    %extracted_slice = tensor.extract_slice %arg0[0, 0, 1, 0] [1, 2, 2, 4] [1, 1, 2, 1] : tensor<1x2x4x4xf32> to tensor<1x2x2x4xf32>
    %0 = tensor.empty() : tensor<1x2x4x4xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<1x2x4x4xf32>) -> tensor<1x2x4x4xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x2x4x4xf32>) outs(%1 : tensor<1x2x4x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %45 = linalg.index 1 : index
      %46 = linalg.index 2 : index
      %47 = linalg.index 3 : index
      %48 = arith.subi %c3, %46 : index
      %extracted = tensor.extract %arg0[%c0, %45, %48, %47] : tensor<1x2x4x4xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x2x4x4xf32>
    %concat = tensor.concat dim(2) %extracted_slice, %2 : (tensor<1x2x2x4xf32>, tensor<1x2x4x4xf32>) -> tensor<1x2x6x4xf32>
    %3 = tensor.empty() : tensor<1x2x8x8xf32>
    %4 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%3 : tensor<1x2x8x8xf32>) {
    ^bb0(%out: f32):
      %45 = linalg.index 1 : index
      %46 = linalg.index 2 : index
      %47 = linalg.index 3 : index
      %48 = arith.index_cast %46 : index to i64
      %49 = arith.sitofp %48 : i64 to f32
      %50 = arith.divf %49, %cst_6 : f32
      %51 = math.floor %50 : f32
      %52 = arith.maximumf %51, %cst : f32
      %53 = arith.minimumf %52, %cst_7 : f32
      %54 = arith.fptosi %53 : f32 to i64
      %55 = arith.index_cast %54 : i64 to index
      %56 = arith.index_cast %47 : index to i64
      %57 = arith.sitofp %56 : i64 to f32
      %58 = arith.divf %57, %cst_6 : f32
      %59 = math.floor %58 : f32
      %60 = arith.maximumf %59, %cst : f32
      %61 = arith.minimumf %60, %cst_7 : f32
      %62 = arith.fptosi %61 : f32 to i64
      %63 = arith.index_cast %62 : i64 to index
      %extracted = tensor.extract %arg0[%c0, %45, %55, %63] : tensor<1x2x4x4xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x2x8x8xf32>
    %padded = tensor.pad %arg0 low[0, 0, 0, 1] high[0, 0, 2, -1] {
    ^bb0(%arg1: index, %arg2: index, %arg3: index, %arg4: index):
      tensor.yield %cst_7 : f32
    } : tensor<1x2x4x4xf32> to tensor<1x2x6x4xf32>
    %5 = tensor.empty() : tensor<3x2x3x3xf32>
    %6 = linalg.fill ins(%cst : f32) outs(%5 : tensor<3x2x3x3xf32>) -> tensor<3x2x3x3xf32>
    %7 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%6 : tensor<3x2x3x3xf32>) {
    ^bb0(%out: f32):
      %45 = linalg.index 0 : index
      %46 = linalg.index 1 : index
      %47 = linalg.index 2 : index
      %48 = linalg.index 3 : index
      %49 = arith.subi %c2, %47 : index
      %50 = arith.subi %c2, %48 : index
      %extracted = tensor.extract %cst_5[%46, %45, %49, %50] : tensor<2x3x3x3xf32>
      linalg.yield %extracted : f32
    } -> tensor<3x2x3x3xf32>
    %8 = tensor.empty() : tensor<1x2x11x11xf32>
    %9 = linalg.fill ins(%cst : f32) outs(%8 : tensor<1x2x11x11xf32>) -> tensor<1x2x11x11xf32>
    %inserted_slice = tensor.insert_slice %arg0 into %9[0, 0, 2, 2] [1, 2, 4, 4] [1, 1, 2, 2] : tensor<1x2x4x4xf32> into tensor<1x2x11x11xf32>
    %10 = tensor.empty() : tensor<1x3x9x9xf32>
    %broadcasted = linalg.broadcast ins(%cst_4 : tensor<3xf32>) outs(%10 : tensor<1x3x9x9xf32>) dimensions = [0, 2, 3] 
    %11 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%inserted_slice, %7 : tensor<1x2x11x11xf32>, tensor<3x2x3x3xf32>) outs(%broadcasted : tensor<1x3x9x9xf32>) -> tensor<1x3x9x9xf32>
    %12 = tensor.empty() : tensor<1x2x4x4xf64>
    %13 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x2x4x4xf32>) outs(%12 : tensor<1x2x4x4xf64>) {
    ^bb0(%in: f32, %out: f64):
      %45 = arith.extf %in : f32 to f64
      linalg.yield %45 : f64
    } -> tensor<1x2x4x4xf64>
    %14 = tensor.empty() : tensor<1x1x4x4xf64>
    %15 = linalg.fill ins(%cst_1 : f64) outs(%14 : tensor<1x1x4x4xf64>) -> tensor<1x1x4x4xf64>
    %16 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction", "parallel", "parallel"]} ins(%13 : tensor<1x2x4x4xf64>) outs(%15 : tensor<1x1x4x4xf64>) {
    ^bb0(%in: f64, %out: f64):
      %45 = arith.addf %in, %out : f64
      linalg.yield %45 : f64
    } -> tensor<1x1x4x4xf64>
    %17 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%16 : tensor<1x1x4x4xf64>) outs(%14 : tensor<1x1x4x4xf64>) {
    ^bb0(%in: f64, %out: f64):
      %45 = arith.divf %in, %cst_8 : f64
      linalg.yield %45 : f64
    } -> tensor<1x1x4x4xf64>
    %18 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%13, %17 : tensor<1x2x4x4xf64>, tensor<1x1x4x4xf64>) outs(%12 : tensor<1x2x4x4xf64>) {
    ^bb0(%in: f64, %in_11: f64, %out: f64):
      %45 = arith.subf %in, %in_11 : f64
      linalg.yield %45 : f64
    } -> tensor<1x2x4x4xf64>
    %19 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%18, %18 : tensor<1x2x4x4xf64>, tensor<1x2x4x4xf64>) outs(%12 : tensor<1x2x4x4xf64>) {
    ^bb0(%in: f64, %in_11: f64, %out: f64):
      %45 = arith.mulf %in, %in_11 : f64
      linalg.yield %45 : f64
    } -> tensor<1x2x4x4xf64>
    %20 = tensor.empty() : tensor<1x4x4xf64>
    %21 = linalg.fill ins(%cst_1 : f64) outs(%20 : tensor<1x4x4xf64>) -> tensor<1x4x4xf64>
    %22 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "reduction", "parallel", "parallel"]} ins(%19 : tensor<1x2x4x4xf64>) outs(%21 : tensor<1x4x4xf64>) {
    ^bb0(%in: f64, %out: f64):
      %45 = arith.addf %in, %out : f64
      linalg.yield %45 : f64
    } -> tensor<1x4x4xf64>
    %23 = tensor.empty() : tensor<1x4x4xf32>
    %24 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%22 : tensor<1x4x4xf64>) outs(%23 : tensor<1x4x4xf32>) {
    ^bb0(%in: f64, %out: f32):
      %45 = arith.truncf %in : f64 to f32
      linalg.yield %45 : f32
    } -> tensor<1x4x4xf32>
    %25 = tensor.empty() : tensor<4xi64>
    %26 = linalg.generic {indexing_maps = [#map4], iterator_types = ["parallel"]} outs(%25 : tensor<4xi64>) {
    ^bb0(%out: i64):
      %45 = linalg.index 0 : index
      %46 = arith.index_cast %45 : index to i64
      linalg.yield %46 : i64
    } -> tensor<4xi64>
    %expanded = tensor.expand_shape %26 [[0, 1]] output_shape [1, 4] : tensor<4xi64> into tensor<1x4xi64>
    %expanded_10 = tensor.expand_shape %26 [[0, 1]] output_shape [4, 1] : tensor<4xi64> into tensor<4x1xi64>
    %27 = tensor.empty() : tensor<4x4xi64>
    %28 = linalg.generic {indexing_maps = [#map5, #map6, #map7], iterator_types = ["parallel", "parallel"]} ins(%expanded, %expanded_10 : tensor<1x4xi64>, tensor<4x1xi64>) outs(%27 : tensor<4x4xi64>) {
    ^bb0(%in: i64, %in_11: i64, %out: i64):
      %45 = arith.subi %in, %in_11 : i64
      linalg.yield %45 : i64
    } -> tensor<4x4xi64>
    %29 = tensor.empty() : tensor<4x4xi1>
    %30 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel"]} ins(%28 : tensor<4x4xi64>) outs(%29 : tensor<4x4xi1>) {
    ^bb0(%in: i64, %out: i1):
      %45 = arith.cmpi sle, %in, %c0_i64 : i64
      linalg.yield %45 : i1
    } -> tensor<4x4xi1>
    %31 = linalg.generic {indexing_maps = [#map8, #map, #map9, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%30, %arg0, %cst_3 : tensor<4x4xi1>, tensor<1x2x4x4xf32>, tensor<f32>) outs(%0 : tensor<1x2x4x4xf32>) {
    ^bb0(%in: i1, %in_11: f32, %in_12: f32, %out: f32):
      %45 = arith.select %in, %in_11, %in_12 : f32
      linalg.yield %45 : f32
    } -> tensor<1x2x4x4xf32>
    %32 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x2x4x4xf32>) outs(%0 : tensor<1x2x4x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %45 = arith.cmpf ult, %in, %cst_9 : f32
      %46 = arith.select %45, %cst_9, %in : f32
      %47 = arith.cmpf ugt, %46, %cst_0 : f32
      %48 = arith.select %47, %cst_0, %46 : f32
      linalg.yield %48 : f32
    } -> tensor<1x2x4x4xf32>
    %33 = tensor.empty() : tensor<1x2x4x4xi32>
    %34 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%32 : tensor<1x2x4x4xf32>) outs(%33 : tensor<1x2x4x4xi32>) {
    ^bb0(%in: f32, %out: i32):
      %45 = arith.fptosi %in : f32 to i32
      linalg.yield %45 : i32
    } -> tensor<1x2x4x4xi32>
    %35 = tensor.empty() : tensor<1x2x4x4xi1>
    %36 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x2x4x4xf32>) outs(%35 : tensor<1x2x4x4xi1>) {
    ^bb0(%in: f32, %out: i1):
      %45 = arith.cmpf ogt, %in, %cst : f32
      linalg.yield %45 : i1
    } -> tensor<1x2x4x4xi1>
    %37 = tensor.empty() : tensor<1x4x4xi1>
    %38 = linalg.fill ins(%false : i1) outs(%37 : tensor<1x4x4xi1>) -> tensor<1x4x4xi1>
    %39 = linalg.generic {indexing_maps = [#map, #map2], iterator_types = ["parallel", "reduction", "parallel", "parallel"]} ins(%36 : tensor<1x2x4x4xi1>) outs(%38 : tensor<1x4x4xi1>) {
    ^bb0(%in: i1, %out: i1):
      %45 = arith.ori %in, %out : i1
      linalg.yield %45 : i1
    } -> tensor<1x4x4xi1>
    %40 = tensor.empty() : tensor<1x2x4xi64>
    %41 = linalg.fill ins(%c0_i64 : i64) outs(%40 : tensor<1x2x4xi64>) -> tensor<1x2x4xi64>
    %42 = tensor.empty() : tensor<1x2x4xf32>
    %43 = linalg.fill ins(%cst_2 : f32) outs(%42 : tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
    %44:2 = linalg.generic {indexing_maps = [#map, #map10, #map10], iterator_types = ["parallel", "parallel", "reduction", "parallel"]} ins(%arg0 : tensor<1x2x4x4xf32>) outs(%43, %41 : tensor<1x2x4xf32>, tensor<1x2x4xi64>) {
    ^bb0(%in: f32, %out: f32, %out_11: i64):
      %45 = linalg.index 2 : index
      %46 = arith.index_cast %45 : index to i64
      %47 = arith.minimumf %in, %out : f32
      %48 = arith.cmpf olt, %in, %out : f32
      %49 = arith.select %48, %46, %out_11 : i64
      linalg.yield %47, %49 : f32, i64
    } -> (tensor<1x2x4xf32>, tensor<1x2x4xi64>)
    return %concat, %4, %padded, %11, %24, %31, %34, %39, %44#1 : tensor<1x2x6x4xf32>, tensor<1x2x8x8xf32>, tensor<1x2x6x4xf32>, tensor<1x3x9x9xf32>, tensor<1x4x4xf32>, tensor<1x2x4x4xf32>, tensor<1x2x4x4xi32>, tensor<1x4x4xi1>, tensor<1x2x4xi64>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_3_torch.float32: "0x04000000B3ADCA3D81D49CBD35B16DBD",
      torch_tensor_2_3_3_3_torch.float32: "0x0400000056EB203EDD8E413E64619BBDA4CA5CBDB56BC43D47631ABE6CDD9B3D8FE8373DD06FF83DE62C2BBECBB823BECD04B13D01F98D3DD16C37BE70CBDBBD555034BE472F0DBEB8D5B1BD0415233E2FE81CBD9E5FE23D0F273B3E0D9FB33D0A6B30BECE56C63D7856963DC6BD183E406542BEAA66F23D1E4F213E905837BEDFF2A43C7F3B283E6F540FBEFF52813D1B29AE3D66994E3DDAF0433E225B213E8113293E1483C4BCBF48253EA8A637BE35B0D4BDE79828BDA1296ABD1008363EAFE6B93D44C0FD3D510C063E0F3613BE0599B6BC1937E63C4A064D3D"
    }
  }
#-}
