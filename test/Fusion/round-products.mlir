// RUN: benday-opt %s --benday-set-target='target=x86_64-linux-gnu cpu=znver4' --benday-decompose \
// RUN:   --benday-round-products --benday-prune | FileCheck %s --check-prefixes=CHECK,PAIRS
// RUN: benday-opt %s --benday-set-target='target=x86_64-linux-gnu cpu=x86-64-v3' --benday-decompose \
// RUN:   --benday-round-products --benday-prune | FileCheck %s --check-prefixes=CHECK,WEIGHTS

// CHECK-LABEL: @dense(
// PAIRS-DAG: benday.words {{.*}} : tensor<16x1x63xi16> -> tensor<16x1x32xi32>
// PAIRS-DAG: benday.words {{.*}} : tensor<1x24x63xi16> -> tensor<1x24x32xi32>
// PAIRS: benday.dot 2 {{.*}} -> tensor<16x24x32xf32>
// WEIGHTS-NOT: benday.cast {{.*}}%arg0
// WEIGHTS: benday.cast {{.*}} : tensor<63x24xf32> -> tensor<63x24xbf16>
// WEIGHTS: benday.mul
func.func @dense(%x: tensor<16x63xf32>) -> tensor<16x24xf32> {
  %w = benday.weight "dense" : tensor<63x24xf32>
  %y = benday.matmul %x, %w : (tensor<16x63xf32>, tensor<63x24xf32>) -> tensor<16x24xf32>
  return %y : tensor<16x24xf32>
}

// Each element of the matrix would be rounded for a single reader.
// CHECK-LABEL: @negative_one_row_of_two_inputs(
// CHECK-NOT: bf16
// CHECK: return
func.func @negative_one_row_of_two_inputs(%x: tensor<1x64xf32>, %w: tensor<64x24xf32>) -> tensor<1x24xf32> {
  %y = benday.matmul %x, %w : (tensor<1x64xf32>, tensor<64x24xf32>) -> tensor<1x24xf32>
  return %y : tensor<1x24xf32>
}

// CHECK-LABEL: @negative_bytes(
// CHECK-NOT: bf16
// CHECK: return
func.func @negative_bytes(%x: tensor<16x64xf32>) -> tensor<16x24xf32> {
  %q = benday.weight "bytes" : tensor<64x24xi8>
  %w = benday.cast %q : tensor<64x24xi8> -> tensor<64x24xf32>
  %y = benday.matmul %x, %w : (tensor<16x64xf32>, tensor<64x24xf32>) -> tensor<16x24xf32>
  return %y : tensor<16x24xf32>
}
