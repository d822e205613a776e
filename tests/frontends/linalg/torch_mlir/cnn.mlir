#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d1, 0, 0)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d1, 0, 0)>
#map4 = affine_map<(d0, d1) -> (d0, d1)>
#map5 = affine_map<(d0, d1) -> (d1)>
module {
  func.func @main(%arg0: tensor<?x2x8x8xf32>) -> tensor<?x3xf32> {
    %c0 = arith.constant 0 : index
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 1.000000e+00 : f32
    %cst_1 = arith.constant 0xFF800000 : f32
    %cst_2 = arith.constant dense_resource<torch_tensor_3_torch.float32> : tensor<3xf32>
    %cst_3 = arith.constant dense_resource<torch_tensor_3_6_torch.float32> : tensor<3x6xf32>
    %cst_4 = arith.constant dense_resource<torch_tensor_6_torch.float32> : tensor<6xf32>
    %cst_5 = arith.constant dense_resource<torch_tensor_6_2_1_1_torch.float32> : tensor<6x2x1x1xf32>
    %cst_6 = arith.constant dense_resource<torch_tensor_4_torch.float32_5> : tensor<4xf32>
    %cst_7 = arith.constant dense_resource<torch_tensor_4_1_3_3_torch.float32> : tensor<4x1x3x3xf32>
    %cst_8 = arith.constant dense_resource<torch_tensor_4_torch.float32_4> : tensor<4xf32>
    %cst_9 = arith.constant dense_resource<torch_tensor_4_torch.float32_3> : tensor<4xf32>
    %cst_10 = arith.constant 1.000000e-05 : f64
    %cst_11 = arith.constant dense_resource<torch_tensor_4_torch.float32_2> : tensor<4xf32>
    %cst_12 = arith.constant dense_resource<torch_tensor_4_torch.float32_1> : tensor<4xf32>
    %cst_13 = arith.constant dense_resource<torch_tensor_4_torch.float32> : tensor<4xf32>
    %cst_14 = arith.constant dense_resource<torch_tensor_4_2_3_3_torch.float32> : tensor<4x2x3x3xf32>
    %cst_15 = arith.constant 3.000000e+00 : f32
    %cst_16 = arith.constant 6.000000e+00 : f32
    %cst_17 = arith.constant 4.000000e+00 : f32
    %cst_18 = arith.constant 9.000000e+00 : f32
    %dim = tensor.dim %arg0, %c0 : tensor<?x2x8x8xf32>
    %padded = tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg1: index, %arg2: index, %arg3: index, %arg4: index):
      tensor.yield %cst : f32
    } : tensor<?x2x8x8xf32> to tensor<?x2x10x10xf32>
    %0 = tensor.empty(%dim) : tensor<?x4x8x8xf32>
    %broadcasted = linalg.broadcast ins(%cst_13 : tensor<4xf32>) outs(%0 : tensor<?x4x8x8xf32>) dimensions = [0, 2, 3] 
    %1 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%padded, %cst_14 : tensor<?x2x10x10xf32>, tensor<4x2x3x3xf32>) outs(%broadcasted : tensor<?x4x8x8xf32>) -> tensor<?x4x8x8xf32>
    %2 = tensor.empty() : tensor<4xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%cst_11 : tensor<4xf32>) outs(%2 : tensor<4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.truncf %cst_10 : f64 to f32
      %38 = arith.addf %in, %37 : f32
      linalg.yield %38 : f32
    } -> tensor<4xf32>
    %4 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%3 : tensor<4xf32>) outs(%2 : tensor<4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = math.sqrt %in : f32
      linalg.yield %37 : f32
    } -> tensor<4xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%4 : tensor<4xf32>) outs(%2 : tensor<4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.cmpf one, %in, %cst : f32
      cf.assert %37, "unimplemented: tensor with zero element"
      %38 = arith.divf %cst_0, %in : f32
      linalg.yield %38 : f32
    } -> tensor<4xf32>
    %expanded = tensor.expand_shape %cst_12 [[0, 1, 2]] output_shape [4, 1, 1] : tensor<4xf32> into tensor<4x1x1xf32>
    %expanded_19 = tensor.expand_shape %5 [[0, 1, 2]] output_shape [4, 1, 1] : tensor<4xf32> into tensor<4x1x1xf32>
    %6 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%1, %expanded : tensor<?x4x8x8xf32>, tensor<4x1x1xf32>) outs(%0 : tensor<?x4x8x8xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %37 = arith.subf %in, %in_31 : f32
      linalg.yield %37 : f32
    } -> tensor<?x4x8x8xf32>
    %7 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%6, %expanded_19 : tensor<?x4x8x8xf32>, tensor<4x1x1xf32>) outs(%0 : tensor<?x4x8x8xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %37 = arith.mulf %in, %in_31 : f32
      linalg.yield %37 : f32
    } -> tensor<?x4x8x8xf32>
    %expanded_20 = tensor.expand_shape %cst_9 [[0, 1, 2]] output_shape [4, 1, 1] : tensor<4xf32> into tensor<4x1x1xf32>
    %8 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%7, %expanded_20 : tensor<?x4x8x8xf32>, tensor<4x1x1xf32>) outs(%0 : tensor<?x4x8x8xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %37 = arith.mulf %in, %in_31 : f32
      linalg.yield %37 : f32
    } -> tensor<?x4x8x8xf32>
    %expanded_21 = tensor.expand_shape %cst_8 [[0, 1, 2]] output_shape [4, 1, 1] : tensor<4xf32> into tensor<4x1x1xf32>
    %9 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%8, %expanded_21 : tensor<?x4x8x8xf32>, tensor<4x1x1xf32>) outs(%0 : tensor<?x4x8x8xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %37 = arith.addf %in, %in_31 : f32
      linalg.yield %37 : f32
    } -> tensor<?x4x8x8xf32>
    %10 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%9 : tensor<?x4x8x8xf32>) outs(%0 : tensor<?x4x8x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.cmpf ugt, %in, %cst : f32
      %38 = arith.select %37, %in, %cst : f32
      linalg.yield %38 : f32
    } -> tensor<?x4x8x8xf32>
    %11 = tensor.empty(%dim) : tensor<?x4x4x4xf32>
    %12 = linalg.fill ins(%cst_1 : f32) outs(%11 : tensor<?x4x4x4xf32>) -> tensor<?x4x4x4xf32>
    %13 = tensor.empty() : tensor<2x2xf32>
    %14 = linalg.pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%10, %13 : tensor<?x4x8x8xf32>, tensor<2x2xf32>) outs(%12 : tensor<?x4x4x4xf32>) -> tensor<?x4x4x4xf32>
    %padded_22 = tensor.pad %14 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg1: index, %arg2: index, %arg3: index, %arg4: index):
      tensor.yield %cst : f32
    } : tensor<?x4x4x4xf32> to tensor<?x4x6x6xf32>
    %15 = tensor.empty(%dim) : tensor<?x4x2x2xf32>
    %broadcasted_23 = linalg.broadcast ins(%cst_6 : tensor<4xf32>) outs(%15 : tensor<?x4x2x2xf32>) dimensions = [0, 2, 3] 
    %collapsed = tensor.collapse_shape %cst_7 [[0, 1], [2], [3]] : tensor<4x1x3x3xf32> into tensor<4x3x3xf32>
    %16 = linalg.depthwise_conv_2d_nchw_chw {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%padded_22, %collapsed : tensor<?x4x6x6xf32>, tensor<4x3x3xf32>) outs(%broadcasted_23 : tensor<?x4x2x2xf32>) -> tensor<?x4x2x2xf32>
    %17 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%16 : tensor<?x4x2x2xf32>) outs(%15 : tensor<?x4x2x2xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.addf %in, %cst_15 : f32
      linalg.yield %37 : f32
    } -> tensor<?x4x2x2xf32>
    %18 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%17 : tensor<?x4x2x2xf32>) outs(%15 : tensor<?x4x2x2xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.cmpf ult, %in, %cst : f32
      %38 = arith.select %37, %cst, %in : f32
      linalg.yield %38 : f32
    } -> tensor<?x4x2x2xf32>
    %19 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%18 : tensor<?x4x2x2xf32>) outs(%15 : tensor<?x4x2x2xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.cmpf ugt, %in, %cst_16 : f32
      %38 = arith.select %37, %cst_16, %in : f32
      linalg.yield %38 : f32
    } -> tensor<?x4x2x2xf32>
    %20 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%16, %19 : tensor<?x4x2x2xf32>, tensor<?x4x2x2xf32>) outs(%15 : tensor<?x4x2x2xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %37 = arith.mulf %in, %in_31 : f32
      linalg.yield %37 : f32
    } -> tensor<?x4x2x2xf32>
    %21 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%20 : tensor<?x4x2x2xf32>) outs(%15 : tensor<?x4x2x2xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.divf %in, %cst_16 : f32
      linalg.yield %37 : f32
    } -> tensor<?x4x2x2xf32>
    %22 = tensor.empty(%dim) : tensor<?x6x2x2xf32>
    %broadcasted_24 = linalg.broadcast ins(%cst_4 : tensor<6xf32>) outs(%22 : tensor<?x6x2x2xf32>) dimensions = [0, 2, 3] 
    %expanded_25 = tensor.expand_shape %21 [[0], [1, 2], [3], [4]] output_shape [%dim, 2, 2, 2, 2] : tensor<?x4x2x2xf32> into tensor<?x2x2x2x2xf32>
    %expanded_26 = tensor.expand_shape %cst_5 [[0, 1], [2], [3], [4]] output_shape [2, 3, 2, 1, 1] : tensor<6x2x1x1xf32> into tensor<2x3x2x1x1xf32>
    %expanded_27 = tensor.expand_shape %broadcasted_24 [[0], [1, 2], [3], [4]] output_shape [%dim, 2, 3, 2, 2] : tensor<?x6x2x2xf32> into tensor<?x2x3x2x2xf32>
    %23 = linalg.conv_2d_ngchw_gfchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%expanded_25, %expanded_26 : tensor<?x2x2x2x2xf32>, tensor<2x3x2x1x1xf32>) outs(%expanded_27 : tensor<?x2x3x2x2xf32>) -> tensor<?x2x3x2x2xf32>
    %collapsed_28 = tensor.collapse_shape %23 [[0], [1, 2], [3], [4]] : tensor<?x2x3x2x2xf32> into tensor<?x6x2x2xf32>
    %padded_29 = tensor.pad %collapsed_28 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg1: index, %arg2: index, %arg3: index, %arg4: index):
      tensor.yield %cst : f32
    } : tensor<?x6x2x2xf32> to tensor<?x6x4x4xf32>
    %24 = tensor.empty(%dim) : tensor<?x6x3x3xf32>
    %25 = linalg.fill ins(%cst : f32) outs(%24 : tensor<?x6x3x3xf32>) -> tensor<?x6x3x3xf32>
    %26 = linalg.pooling_nchw_sum {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%padded_29, %13 : tensor<?x6x4x4xf32>, tensor<2x2xf32>) outs(%25 : tensor<?x6x3x3xf32>) -> tensor<?x6x3x3xf32>
    %27 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%26 : tensor<?x6x3x3xf32>) outs(%24 : tensor<?x6x3x3xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.divf %in, %cst_17 : f32
      linalg.yield %37 : f32
    } -> tensor<?x6x3x3xf32>
    %28 = tensor.empty(%dim) : tensor<?x6x1x1xf32>
    %29 = linalg.fill ins(%cst : f32) outs(%28 : tensor<?x6x1x1xf32>) -> tensor<?x6x1x1xf32>
    %30 = linalg.generic {indexing_maps = [#map1, #map3], iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%27 : tensor<?x6x3x3xf32>) outs(%29 : tensor<?x6x1x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.addf %in, %out : f32
      linalg.yield %37 : f32
    } -> tensor<?x6x1x1xf32>
    %31 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%30 : tensor<?x6x1x1xf32>) outs(%28 : tensor<?x6x1x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.divf %in, %cst_18 : f32
      linalg.yield %37 : f32
    } -> tensor<?x6x1x1xf32>
    %collapsed_30 = tensor.collapse_shape %31 [[0], [1, 2, 3]] : tensor<?x6x1x1xf32> into tensor<?x6xf32>
    %32 = tensor.empty() : tensor<6x3xf32>
    %transposed = linalg.transpose ins(%cst_3 : tensor<3x6xf32>) outs(%32 : tensor<6x3xf32>) permutation = [1, 0] 
    %33 = tensor.empty(%dim) : tensor<?x3xf32>
    %34 = linalg.fill ins(%cst : f32) outs(%33 : tensor<?x3xf32>) -> tensor<?x3xf32>
    %35 = linalg.matmul ins(%collapsed_30, %transposed : tensor<?x6xf32>, tensor<6x3xf32>) outs(%34 : tensor<?x3xf32>) -> tensor<?x3xf32>
    %36 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel"]} ins(%35, %cst_2 : tensor<?x3xf32>, tensor<3xf32>) outs(%33 : tensor<?x3xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %37 = arith.addf %in, %in_31 : f32
      linalg.yield %37 : f32
    } -> tensor<?x3xf32>
    return %36 : tensor<?x3xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_3_torch.float32: "0x04000000EA603D3C3B24B5BE44174F3E",
      torch_tensor_3_6_torch.float32: "0x04000000624D923EE34516BE044FB03E2F2B173EFCBD533D212A47BBB247A5BD8ECD513DD3EABEBDF1FD3BBBF35B553DBC7FA3BE761C5BBEE0C8A83ECDA1A9BE8025F0BC16C6CE3E8803173E",
      torch_tensor_6_torch.float32: "0x04000000EDC17CBC42AFF33CE360E93E0ED608BF428BF8BED038D2BE",
      torch_tensor_6_2_1_1_torch.float32: "0x04000000044718BEB72C15BF252BC43EB3B90F3F42B7F73ECD5FFFBED22C013DA236FFBEEB4BC7BE40F6D2BE2773773E5DBED7BE",
      torch_tensor_4_torch.float32_5: "0x040000000B90BE3D3303243E0017F13D002AA4BD",
      torch_tensor_4_1_3_3_torch.float32: "0x04000000AB9C0DBB93A829BEACC882BE00B89FBE480B90BE4B788ABD73303B3EF089383EAC98A4BEE8EA543E5C8C85BEA05290BDBE660ABEF67D83BD600986BDD22599BE2E5C93BE8BA555BD00418D3B260F1BBE7B94003E279C99BE0049B8BC6C16963E263A0BBECF1C9A3EF63AF73D1F059ABEF0F5573E4B8D1DBDA05F18BE6379883E38EA89BECB81123DD6ED8EBD1EC0733E",
      torch_tensor_4_torch.float32_4: "0x0400000000000000000000000000000000000000",
      torch_tensor_4_torch.float32_3: "0x040000000000803F0000803F0000803F0000803F",
      torch_tensor_4_torch.float32_2: "0x04000000603EB63F608EDB3FBB2DFC3F500A2C3F",
      torch_tensor_4_torch.float32_1: "0x040000002652A03FF7F40DBF8E959A3E3B93903F",
      torch_tensor_4_torch.float32: "0x04000000D8A48BBC6ED158BE81D8E4BDBA57243E",
      torch_tensor_4_2_3_3_torch.float32: "0x04000000D1E6B0BD8AB6BD3D5BFA473E5008523E00F7543ECA22403DB7E151BE36A0B13CDDFE16BE85EF60BE1D72563E0F85373E31C370BEE6B3343D2FA322BD93DF1EBDB4F7DCBDDDA1B93D36F50EBED8F5B03D511DF43D3AC82C3E657EB43DB2E16EBEA4911CBE4907F13D31114A3DC7473CBEB2FA0ABEF40E633ED0A1223E2F7AD2BD55FC72BD11EB65BEB7D28ABBF4C135BE892C3ABEDAC754BC9CF4103D0FB0C5BD93370F3E60E012BE86005B3E4367253EB6884BBE314870BD8A402E3CB5DB0C3D08FA643DAA6EBD3DB851673C3888EBBDBE6AE43D028667BE1F0E0FBE75AD71BD7523EBBDF6DEA8BDBBD245BEEB5C4DBD475E4E3DB93C1DBEAD2E46BCF2C62C3E857EC6BC27A7D63B0493A6BCE862433D3577193E63A0643ECB46193E4D26653E"
    }
  }
#-}
