#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
#map2 = affine_map<(d0, d1) -> (d1)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map6 = affine_map<(d0, d1, d2, d3) -> ()>
#map7 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map8 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
#map9 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module {
  func.func @main(%arg0: tensor<1x?x8xf32>) -> tensor<1x?x8xf32> {
    %c0_i64 = arith.constant 0 : i64
    %c2_i64 = arith.constant 2 : i64
    %c1_i64 = arith.constant 1 : i64
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %cst_1 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_2 = arith.constant dense_resource<torch_tensor_8_24_torch.float32> : tensor<8x24xf32>
    %cst_3 = arith.constant 2.000000e+00 : f32
    %dim = tensor.dim %arg0, %c1 : tensor<1x?x8xf32>
    %0 = arith.index_cast %dim : index to i64
    %collapsed = tensor.collapse_shape %arg0 [[0, 1], [2]] : tensor<1x?x8xf32> into tensor<?x8xf32>
    %1 = tensor.empty(%dim) : tensor<?x24xf32>
    %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<?x24xf32>) -> tensor<?x24xf32>
    %3 = linalg.matmul ins(%collapsed, %cst_2 : tensor<?x8xf32>, tensor<8x24xf32>) outs(%2 : tensor<?x24xf32>) -> tensor<?x24xf32>
    %expanded = tensor.expand_shape %3 [[0, 1], [2]] output_shape [1, %dim, 24] : tensor<?x24xf32> into tensor<1x?x24xf32>
    %extracted_slice = tensor.extract_slice %expanded[0, 0, 0] [1, %dim, 8] [1, 1, 1] : tensor<1x?x24xf32> to tensor<1x?x8xf32>
    %extracted_slice_4 = tensor.extract_slice %expanded[0, 0, 8] [1, %dim, 8] [1, 1, 1] : tensor<1x?x24xf32> to tensor<1x?x8xf32>
    %extracted_slice_5 = tensor.extract_slice %expanded[0, 0, 16] [1, %dim, 8] [1, 1, 1] : tensor<1x?x24xf32> to tensor<1x?x8xf32>
    %expanded_6 = tensor.expand_shape %extracted_slice [[0], [1], [2, 3]] output_shape [1, %dim, 2, 4] : tensor<1x?x8xf32> into tensor<1x?x2x4xf32>
    %4 = tensor.empty(%dim) : tensor<1x2x?x4xf32>
    %transposed = linalg.transpose ins(%expanded_6 : tensor<1x?x2x4xf32>) outs(%4 : tensor<1x2x?x4xf32>) permutation = [0, 2, 1, 3] 
    %expanded_7 = tensor.expand_shape %extracted_slice_4 [[0], [1], [2, 3]] output_shape [1, %dim, 2, 4] : tensor<1x?x8xf32> into tensor<1x?x2x4xf32>
    %expanded_8 = tensor.expand_shape %extracted_slice_5 [[0], [1], [2, 3]] output_shape [1, %dim, 2, 4] : tensor<1x?x8xf32> into tensor<1x?x2x4xf32>
    %transposed_9 = linalg.transpose ins(%expanded_8 : tensor<1x?x2x4xf32>) outs(%4 : tensor<1x2x?x4xf32>) permutation = [0, 2, 1, 3] 
    %5 = tensor.empty(%dim) : tensor<?xi64>
    %6 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%5 : tensor<?xi64>) {
    ^bb0(%out: i64):
      %57 = linalg.index 0 : index
      %58 = arith.index_cast %57 : index to i64
      linalg.yield %58 : i64
    } -> tensor<?xi64>
    %expanded_10 = tensor.expand_shape %6 [[0, 1]] output_shape [%dim, 1] : tensor<?xi64> into tensor<?x1xi64>
    %7 = tensor.empty(%dim, %dim) : tensor<?x?xi1>
    %8 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded_10, %6 : tensor<?x1xi64>, tensor<?xi64>) outs(%7 : tensor<?x?xi1>) {
    ^bb0(%in: i64, %in_21: i64, %out: i1):
      %57 = arith.cmpi slt, %in, %in_21 : i64
      linalg.yield %57 : i1
    } -> tensor<?x?xi1>
    %9 = tensor.empty(%dim) : tensor<1x2x4x?xf32>
    %transposed_11 = linalg.transpose ins(%expanded_7 : tensor<1x?x2x4xf32>) outs(%9 : tensor<1x2x4x?xf32>) permutation = [0, 2, 3, 1] 
    %10 = arith.cmpi sge, %0, %c0_i64 : i64
    cf.assert %10, "unimplemented: dynamic negative broadcast sizes"
    %11 = tensor.empty(%dim) : tensor<1x2x?x4xf32>
    %12 = linalg.generic {indexing_maps = [#map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%11 : tensor<1x2x?x4xf32>) {
    ^bb0(%out: f32):
      %57 = linalg.index 1 : index
      %58 = linalg.index 2 : index
      %59 = linalg.index 3 : index
      %60 = arith.cmpi eq, %dim, %c1 : index
      %61 = arith.select %60, %c0, %58 : index
      %extracted = tensor.extract %transposed[%c0, %57, %61, %59] : tensor<1x2x?x4xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x2x?x4xf32>
    %collapsed_12 = tensor.collapse_shape %12 [[0, 1], [2], [3]] : tensor<1x2x?x4xf32> into tensor<2x?x4xf32>
    cf.assert %10, "unimplemented: dynamic negative broadcast sizes"
    %13 = tensor.empty(%dim) : tensor<1x2x4x?xf32>
    %14 = linalg.generic {indexing_maps = [#map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%13 : tensor<1x2x4x?xf32>) {
    ^bb0(%out: f32):
      %57 = linalg.index 1 : index
      %58 = linalg.index 2 : index
      %59 = linalg.index 3 : index
      %60 = arith.cmpi eq, %dim, %c1 : index
      %61 = arith.select %60, %c0, %59 : index
      %extracted = tensor.extract %transposed_11[%c0, %57, %58, %61] : tensor<1x2x4x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x2x4x?xf32>
    %collapsed_13 = tensor.collapse_shape %14 [[0, 1], [2], [3]] : tensor<1x2x4x?xf32> into tensor<2x4x?xf32>
    %15 = tensor.empty(%dim, %dim) : tensor<2x?x?xf32>
    %16 = linalg.fill ins(%cst : f32) outs(%15 : tensor<2x?x?xf32>) -> tensor<2x?x?xf32>
    %17 = linalg.batch_matmul ins(%collapsed_12, %collapsed_13 : tensor<2x?x4xf32>, tensor<2x4x?xf32>) outs(%16 : tensor<2x?x?xf32>) -> tensor<2x?x?xf32>
    %18 = arith.muli %0, %c2_i64 : i64
    %19 = arith.cmpi slt, %0, %c0_i64 : i64
    %20 = arith.select %19, %c2_i64, %18 : i64
    %21 = arith.extui %19 : i1 to i64
    %22 = arith.muli %20, %0 : i64
    %23 = arith.addi %21, %c1_i64 : i64
    %24 = arith.select %19, %c2_i64, %22 : i64
    %25 = arith.select %19, %23, %21 : i64
    %26 = arith.cmpi sle, %25, %c1_i64 : i64
    cf.assert %26, "must have at most one inferred (negative) dimension"
    %27 = arith.muli %18, %0 : i64
    %28 = arith.divsi %27, %24 : i64
    %29 = arith.select %19, %28, %0 : i64
    %from_elements = tensor.from_elements %c1_i64, %c2_i64, %29, %29 : tensor<4xi64>
    %reshape = tensor.reshape %17(%from_elements) : (tensor<2x?x?xf32>, tensor<4xi64>) -> tensor<1x2x?x?xf32>
    %30 = arith.index_cast %29 : i64 to index
    %31 = tensor.empty(%30, %30) : tensor<1x2x?x?xf32>
    %32 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%reshape : tensor<1x2x?x?xf32>) outs(%31 : tensor<1x2x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %57 = arith.divf %in, %cst_3 : f32
      linalg.yield %57 : f32
    } -> tensor<1x2x?x?xf32>
    %33 = arith.cmpi eq, %dim, %30 : index
    cf.assert %33, "mismatched size for broadcast"
    cf.assert %33, "mismatched size for broadcast"
    %34 = tensor.empty(%dim, %dim) : tensor<1x2x?x?xf32>
    %35 = linalg.generic {indexing_maps = [#map5, #map6, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%8, %cst_1, %32 : tensor<?x?xi1>, tensor<f32>, tensor<1x2x?x?xf32>) outs(%34 : tensor<1x2x?x?xf32>) {
    ^bb0(%in: i1, %in_21: f32, %in_22: f32, %out: f32):
      %57 = arith.select %in, %in_21, %in_22 : f32
      linalg.yield %57 : f32
    } -> tensor<1x2x?x?xf32>
    %36 = tensor.empty(%dim) : tensor<1x2x?xi64>
    %37 = linalg.fill ins(%c0_i64 : i64) outs(%36 : tensor<1x2x?xi64>) -> tensor<1x2x?xi64>
    %38 = tensor.empty(%dim) : tensor<1x2x?xf32>
    %39 = linalg.fill ins(%cst_0 : f32) outs(%38 : tensor<1x2x?xf32>) -> tensor<1x2x?xf32>
    %40:2 = linalg.generic {indexing_maps = [#map4, #map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%35 : tensor<1x2x?x?xf32>) outs(%39, %37 : tensor<1x2x?xf32>, tensor<1x2x?xi64>) {
    ^bb0(%in: f32, %out: f32, %out_21: i64):
      %57 = linalg.index 3 : index
      %58 = arith.index_cast %57 : index to i64
      %59 = arith.maximumf %in, %out : f32
      %60 = arith.cmpf ogt, %in, %out : f32
      %61 = arith.select %60, %58, %out_21 : i64
      linalg.yield %59, %61 : f32, i64
    } -> (tensor<1x2x?xf32>, tensor<1x2x?xi64>)
    %expanded_14 = tensor.expand_shape %40#0 [[0], [1], [2, 3]] output_shape [1, 2, %dim, 1] : tensor<1x2x?xf32> into tensor<1x2x?x1xf32>
    %41 = linalg.generic {indexing_maps = [#map4, #map8, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%35, %expanded_14 : tensor<1x2x?x?xf32>, tensor<1x2x?x1xf32>) outs(%34 : tensor<1x2x?x?xf32>) {
    ^bb0(%in: f32, %in_21: f32, %out: f32):
      %57 = arith.subf %in, %in_21 : f32
      linalg.yield %57 : f32
    } -> tensor<1x2x?x?xf32>
    %42 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%41 : tensor<1x2x?x?xf32>) outs(%34 : tensor<1x2x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %57 = math.exp %in : f32
      linalg.yield %57 : f32
    } -> tensor<1x2x?x?xf32>
    %43 = tensor.empty(%dim) : tensor<1x2x?x1xf32>
    %44 = linalg.fill ins(%cst : f32) outs(%43 : tensor<1x2x?x1xf32>) -> tensor<1x2x?x1xf32>
    %45 = linalg.generic {indexing_maps = [#map4, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%42 : tensor<1x2x?x?xf32>) outs(%44 : tensor<1x2x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %57 = arith.addf %in, %out : f32
      linalg.yield %57 : f32
    } -> tensor<1x2x?x1xf32>
    %46 = linalg.generic {indexing_maps = [#map4, #map8, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%42, %45 : tensor<1x2x?x?xf32>, tensor<1x2x?x1xf32>) outs(%34 : tensor<1x2x?x?xf32>) {
    ^bb0(%in: f32, %in_21: f32, %out: f32):
      %57 = arith.divf %in, %in_21 : f32
      linalg.yield %57 : f32
    } -> tensor<1x2x?x?xf32>
    cf.assert %10, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %10, "unimplemented: dynamic negative broadcast sizes"
    %47 = tensor.empty(%dim, %dim) : tensor<1x2x?x?xf32>
    %48 = linalg.generic {indexing_maps = [#map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%47 : tensor<1x2x?x?xf32>) {
    ^bb0(%out: f32):
      %57 = linalg.index 1 : index
      %58 = linalg.index 2 : index
      %59 = linalg.index 3 : index
      %60 = arith.cmpi eq, %dim, %c1 : index
      %61 = arith.select %60, %c0, %58 : index
      %62 = arith.select %60, %c0, %59 : index
      %extracted = tensor.extract %46[%c0, %57, %61, %62] : tensor<1x2x?x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x2x?x?xf32>
    cf.assert %26, "must have at most one inferred (negative) dimension"
    %from_elements_15 = tensor.from_elements %c2_i64, %29, %29 : tensor<3xi64>
    %reshape_16 = tensor.reshape %48(%from_elements_15) : (tensor<1x2x?x?xf32>, tensor<3xi64>) -> tensor<2x?x?xf32>
    cf.assert %10, "unimplemented: dynamic negative broadcast sizes"
    %49 = linalg.generic {indexing_maps = [#map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%11 : tensor<1x2x?x4xf32>) {
    ^bb0(%out: f32):
      %57 = linalg.index 1 : index
      %58 = linalg.index 2 : index
      %59 = linalg.index 3 : index
      %60 = arith.cmpi eq, %dim, %c1 : index
      %61 = arith.select %60, %c0, %58 : index
      %extracted = tensor.extract %transposed_9[%c0, %57, %61, %59] : tensor<1x2x?x4xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x2x?x4xf32>
    %collapsed_17 = tensor.collapse_shape %49 [[0, 1], [2], [3]] : tensor<1x2x?x4xf32> into tensor<2x?x4xf32>
    %50 = arith.cmpi eq, %29, %0 : i64
    cf.assert %50, "mismatching contracting dimension"
    %51 = tensor.empty(%30) : tensor<2x?x4xf32>
    %52 = linalg.fill ins(%cst : f32) outs(%51 : tensor<2x?x4xf32>) -> tensor<2x?x4xf32>
    %53 = linalg.batch_matmul ins(%reshape_16, %collapsed_17 : tensor<2x?x?xf32>, tensor<2x?x4xf32>) outs(%52 : tensor<2x?x4xf32>) -> tensor<2x?x4xf32>
    %expanded_18 = tensor.expand_shape %53 [[0, 1], [2], [3]] output_shape [1, 2, %30, 4] : tensor<2x?x4xf32> into tensor<1x2x?x4xf32>
    %54 = tensor.empty(%30) : tensor<1x?x2x4xf32>
    %transposed_19 = linalg.transpose ins(%expanded_18 : tensor<1x2x?x4xf32>) outs(%54 : tensor<1x?x2x4xf32>) permutation = [0, 2, 1, 3] 
    %collapsed_20 = tensor.collapse_shape %transposed_19 [[0], [1], [2, 3]] : tensor<1x?x2x4xf32> into tensor<1x?x8xf32>
    cf.assert %33, "mismatched size for broadcast"
    %55 = tensor.empty(%dim) : tensor<1x?x8xf32>
    %56 = linalg.generic {indexing_maps = [#map9, #map9, #map9], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %collapsed_20 : tensor<1x?x8xf32>, tensor<1x?x8xf32>) outs(%55 : tensor<1x?x8xf32>) {
    ^bb0(%in: f32, %in_21: f32, %out: f32):
      %57 = arith.addf %in, %in_21 : f32
      linalg.yield %57 : f32
    } -> tensor<1x?x8xf32>
    return %56 : tensor<1x?x8xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_8_24_torch.float32: "0x04000000C338F3BD1987273FC5DE9F3DE9B022BE878B48BD6B1AC13D70E913BE84E0733E0BF3833DB9ABDD3DCF07683C7434DCBE69F74B3E0540883E0716D73E1F651D3EF8D5F4BD16E8123FC3BF0E3F21A9DC3EB14A61BE0B7FB43EECB80A3E5BDF11BEED63C4BDF9A129BE0478EB3C71D3F83B77D7BFBDCB19B1BE8390C33E7390F1BD9A511B3FB5ABF83E5806733D745340BF072D1F3F55DD37BE31B56D3D774001BFD3AD71BE2F5EFD3BC5A6E7BEC57A783F177D263D5C091ABE1D92D33EC9B076BE0867E1BD5085B93DF0FEB9BEC8DB7EBE19DCA0BED599D5BE99A613BFBFEFDCBE7587333EDEE814BEC5FD80BD5E832ABE412D003FE8229ABBDCC8CB3E34D1F13D75C8D6BD216CACBE1874F9BD8514F33B008BA83E5D6E3FBED1D2163DA58C973EFF18FA3D6DE64ABEB4578FBD4B55AABEACE3F93E589A2C3D801448BE0BE308BEE993BB3EDFCB5F3D6B690FBECEC790BEC8A0F73D055B393E60B6F4BE4904B9BE192B843D4C09643EC97AEABE99DF023FAFE735BE0E460FBED1A970BEC0B9BB3DA93A963E548D85BEDB2CCF3D590328BC450895BED9A8A23D32B41EBE10A7563EC359A7BD033F8C3E2343DE3E25C92ABE77C916BE136BEBBDD09415BFE4A7C63C8CDC59BE0B41993E23F402BEA865CB3D3F671A3FDF4DF9BCB47EBA3EE0CB3FBEBB5413BFC36B25BE0410733E50551B3F9F6B91BED30FE9BDAD8F3CBDF54A353FDF1DB03DD0BFB73E4833A63D4589023FD475FDBE6031C73E849FB1BED3E149BE406F433ED343C9BC3909BD3A66C78A3D6888E83EFA3281BEDC29E7BD695D04BF67298E3D5F9859BE53C4273EB93022BEAB23783E4F492DBE076F8CBECFA7BFBE7E55283EDD73EA3E75D6A4BE1745FC3EF3321BBF278C003F64337C3EE454CDBC8F1C30BCFD739B3E2587A63E039D57BE8055ACBE84F797BDBFFA2A3FE07E8CBDFBB7C4BD10137A3E6DF6273E1A189ABEC3CB7EBCA9DC333F542B993D27BF3D3E98C1F23E730E3D3DF89162BD1D37D83ED75A29BEFFCD573DB6E0263E1FC9EABDD3320F3E7D79A23D555E3DBCAFA09C3D181BA03DE307DB3DA542703E030AA8BE"
    }
  }
#-}
