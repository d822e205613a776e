#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d1)>
module {
  func.func @main(%arg0: tensor<1x4xf32>) -> tensor<1x3xf32> {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 1.000000e+00 : f32
    %cst_1 = arith.constant dense_resource<torch_tensor_3_torch.float32> : tensor<3xf32>
    %cst_2 = arith.constant dense_resource<torch_tensor_3_6_torch.float32> : tensor<3x6xf32>
    %cst_3 = arith.constant dense_resource<torch_tensor_6_torch.float32> : tensor<6xf32>
    %cst_4 = arith.constant dense_resource<torch_tensor_6_4_torch.float32> : tensor<6x4xf32>
    %0 = tensor.empty() : tensor<4x6xf32>
    %transposed = linalg.transpose ins(%cst_4 : tensor<6x4xf32>) outs(%0 : tensor<4x6xf32>) permutation = [1, 0] 
    %1 = tensor.empty() : tensor<1x6xf32>
    %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<1x6xf32>) -> tensor<1x6xf32>
    %3 = linalg.matmul ins(%arg0, %transposed : tensor<1x4xf32>, tensor<4x6xf32>) outs(%2 : tensor<1x6xf32>) -> tensor<1x6xf32>
    %4 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%3, %cst_3 : tensor<1x6xf32>, tensor<6xf32>) outs(%1 : tensor<1x6xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %12 = arith.addf %in, %in_6 : f32
      linalg.yield %12 : f32
    } -> tensor<1x6xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%4 : tensor<1x6xf32>) outs(%1 : tensor<1x6xf32>) {
    ^bb0(%in: f32, %out: f32):
      %12 = arith.cmpf ugt, %in, %cst : f32
      %13 = arith.select %12, %in, %cst : f32
      linalg.yield %13 : f32
    } -> tensor<1x6xf32>
    %6 = tensor.empty() : tensor<6x3xf32>
    %transposed_5 = linalg.transpose ins(%cst_2 : tensor<3x6xf32>) outs(%6 : tensor<6x3xf32>) permutation = [1, 0] 
    %7 = tensor.empty() : tensor<1x3xf32>
    %8 = linalg.fill ins(%cst : f32) outs(%7 : tensor<1x3xf32>) -> tensor<1x3xf32>
    %9 = linalg.matmul ins(%5, %transposed_5 : tensor<1x6xf32>, tensor<6x3xf32>) outs(%8 : tensor<1x3xf32>) -> tensor<1x3xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%9, %cst_1 : tensor<1x3xf32>, tensor<3xf32>) outs(%7 : tensor<1x3xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %12 = arith.addf %in, %in_6 : f32
      linalg.yield %12 : f32
    } -> tensor<1x3xf32>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<1x3xf32>) outs(%7 : tensor<1x3xf32>) {
    ^bb0(%in: f32, %out: f32):
      %12 = arith.negf %in : f32
      %13 = math.exp %12 : f32
      %14 = arith.addf %13, %cst_0 : f32
      %15 = arith.divf %cst_0, %14 : f32
      linalg.yield %15 : f32
    } -> tensor<1x3xf32>
    return %11 : tensor<1x3xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_3_torch.float32: "0x04000000C56639BE815871BCD8AE853E",
      torch_tensor_3_6_torch.float32: "0x0400000054F422BE9D98B43E0B7C87BEC07040BE320892BE4EC3C3BED00774BE06ADB33E388A3A3E959D4A3EBAE2AF3C4F5356BE3D748D3DEE29C3BE770897BEF08357BE71E1833E021C753E",
      torch_tensor_6_torch.float32: "0x04000000400DA5BD10B5583D4ACDE73ECE7BEDBE6629A1BEE09E01BE",
      torch_tensor_6_4_torch.float32: "0x04000000005475BB5E54893E16B3D2BE8066BCBEF43245BEEC4B093E404F22BCCEFACA3E70BF35BD4C7B073EACBB1ABE7048C9BDB891F4BE528BA9BEE80E53BE00BB973C60694A3E189B993E8C8DADBEFCF45EBE98F7393E4E94D43E48BDD2BD5C91BF3E"
    }
  }
#-}
