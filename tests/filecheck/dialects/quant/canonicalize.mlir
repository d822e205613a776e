// RUN: descant-opt %s -p canonicalize | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>
!fine = !quant.uniform<i32:f32, 0.125>
!b = !quant.uniform<u8:f32, 0.3>

// CHECK-LABEL: @main
// CHECK-NEXT:    %q = quant.qcast %x
// CHECK-NEXT:    %r = quant.rescale %q
// CHECK-NEXT:    %y = quant.dcast %r
// CHECK-NEXT:    func.return %y
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %q = quant.qcast %x : tensor<2xf32> to tensor<2x!a>
  %real = quant.dcast %q : tensor<2x!a> to tensor<2xf32>
  %again = quant.qcast %real : tensor<2xf32> to tensor<2x!a>
  %bits = quant.scast %again : tensor<2x!a> to tensor<2xi8>
  %same = quant.scast %bits : tensor<2xi8> to tensor<2x!a>
  %wide = quant.rescale %same : tensor<2x!a> to tensor<2x!fine>
  %r = quant.rescale %wide : tensor<2x!fine> to tensor<2x!b>
  %y = quant.dcast %r : tensor<2x!b> to tensor<2xf32>
  func.return %y : tensor<2xf32>
}
