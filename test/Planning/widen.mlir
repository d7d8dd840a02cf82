// RUN: benday-opt %s --split-input-file --benday-set-target='target=x86_64-linux-gnu cpu=x86-64-v2' \
// RUN:   --benday-decompose --benday-fuse --benday-place --benday-tile --benday-pack | FileCheck %s

// Each call widens the packed weights, and the sum reads those.
// CHECK-LABEL: func.func @run(
// CHECK: benday.cast {{.*}}bf16
// CHECK: plan.nest {{.*}} reducing
// CHECK-NOT: bf16
// CHECK: return
func.func @many_rows(%x: tensor<32x256xf32>) -> tensor<32x256xf32> {
  %narrow = benday.weight "w" : tensor<256x256xbf16>
  %w = benday.cast %narrow : tensor<256x256xbf16> -> tensor<256x256xf32>
  %y = benday.matmul %x, %w : (tensor<32x256xf32>, tensor<256x256xf32>) -> tensor<32x256xf32>
  return %y : tensor<32x256xf32>
}

// -----

// CHECK-LABEL: func.func @run(
// CHECK-NOT: bf16
// CHECK: plan.nest {{.*}} reducing
// CHECK: benday.cast {{.*}}bf16
func.func @negative_few_rows(%x: tensor<31x256xf32>) -> tensor<31x256xf32> {
  %narrow = benday.weight "w" : tensor<256x256xbf16>
  %w = benday.cast %narrow : tensor<256x256xbf16> -> tensor<256x256xf32>
  %y = benday.matmul %x, %w : (tensor<31x256xf32>, tensor<256x256xf32>) -> tensor<31x256xf32>
  return %y : tensor<31x256xf32>
}
