// RUN: descant-opt %s -p cpu-fuse,cpu-plan-buffers,cpu-form-kernels | descant-opt | filecheck %s
// RUN: descant-opt %s -p lower-to-cpu,cpu-form-kernels -t llvm | filecheck %s --check-prefix LLVM
// RUN: descant-opt %s -t asm | filecheck %s --check-prefix ASM

!row = tensor<?xf32, #descant.sizes<n>>
func.func @main(%x: !row) -> tensor<?xi64, #descant.sizes<n>> {
  %total = dataflow.reduce sum (i < n) %x[i] : (!row) -> tensor<f32>
  %scaled = dataflow.map (i < n) mul(%x[i], %total) : (!row, tensor<f32>) -> !row
  %negated = dataflow.map (i < n) neg(%scaled[i]) : (!row) -> !row
  %order = graph.argsort %negated : (!row) -> tensor<?xi64, #descant.sizes<n>>
  func.return %order : tensor<?xi64, #descant.sizes<n>>
}

// CHECK:      attributes {cpu.arena = 0 : i64, cpu.target = "avx2"}
// CHECK-NEXT:   [[NEGATED:%.*]] = cpu.kernel %x attributes {slot = 0 : i64}
// CHECK-NEXT:     %total = dataflow.reduce sum (i < n) %x[i] :
// CHECK-NEXT:     %scaled = dataflow.map (i < n) mul(%x[i], %total) :
// CHECK-NEXT:     [[ROOT:%.*]] = dataflow.map (i < n) neg(%scaled[i]) :
// CHECK-NEXT:     flow.yield [[ROOT]]
// CHECK:        cpu.kernel [[NEGATED]] attributes {interpreted}
// CHECK-NEXT:     graph.argsort [[NEGATED]]

// LLVM: @kernels = internal constant [1 x ptr] [ptr @kernel0]
// LLVM: define void @run(
// LLVM: define void @kernel0(
// LLVM:   fmul <8 x float>

// ASM: kernel0:
