// RUN: descant-opt %s -p 'cpu-pack-weights{target=avx512}' | filecheck %s --check-prefix=VNNI
// RUN: descant-opt %s -p 'cpu-pack-weights{target=avx2}' | filecheck %s --check-prefix=AVX2

// VNNI takes unsigned bytes in fours, so 128 is added to x, and its product is taken off again.
// VNNI:      dataflow.constant {{.*}} : tensor<1x2x32x4xi8>
// VNNI-NEXT: cpu.contract (i < 8, j < 32) sum (k < 7) %{{.*}}[i, k], %{{.*}}[j floordiv 32, k floordiv 4, j mod 32, k mod 4]
// VNNI-SAME: rows = 8 : i64, panel = 32 : i64} : (tensor<8x7xui8>
// VNNI-NEXT: dense<-2688>
// VNNI-NEXT: add(

// Without VNNI, bytes serve only if the weights are too small to saturate a pair of products.
// AVX2: cpu.contract {{.*}} (tensor<8x7xui8>, tensor<2x2x16x4xi8>) -> tensor<8x32xi32>
func.func @main(%x: tensor<8x7xi8>) -> tensor<8x32xi32> {
  %w = dataflow.constant "w" dense<3> : tensor<32x7xi32>
  %wide = dataflow.map (i < 8, k < 7) cast(%x[i, k]) : (tensor<8x7xi8>) -> tensor<8x7xi32>
  %y = dataflow.reduce (i < 8, j < 32) sum (k < 7) mul(%wide[i, k], %w[j, k]) : (tensor<8x7xi32>, tensor<32x7xi32>) -> tensor<8x32xi32>
  func.return %y : tensor<8x32xi32>
}


// AVX2: cpu.contract {{.*}} (tensor<8x7xi16>, tensor<2x4x16x2xi16>) -> tensor<8x32xi32>
func.func @large(%x: tensor<8x7xi8>) -> tensor<8x32xi32> {
  %w = dataflow.constant "w" dense<65> : tensor<32x7xi32>
  %wide = dataflow.map (i < 8, k < 7) cast(%x[i, k]) : (tensor<8x7xi8>) -> tensor<8x7xi32>
  %y = dataflow.reduce (i < 8, j < 32) sum (k < 7) mul(%wide[i, k], %w[j, k]) : (tensor<8x7xi32>, tensor<32x7xi32>) -> tensor<8x32xi32>
  func.return %y : tensor<8x32xi32>
}
