// RUN: benday-opt %s --split-input-file --benday-decompose --benday-fuse --benday-lower-to-linalg \
// RUN:   --benday-plan-memory --benday-vectorize | FileCheck %s

// Two rows of a whole vector and a half take three multiply-adds.
// CHECK-LABEL: func.func private @kernel
// CHECK: vector.shuffle {{.*}} [0, 1, 2, 3, 12, 13, 14, 15]
// CHECK: vector.shuffle {{.*}} [0, 1, 2, 3, 8, 9, 10, 11]
// CHECK: vector.fma
// CHECK: vector.shuffle {{.*}} [4, 5, 6, 7, 4, 5, 6, 7]
func.func @half_a_vector(%x: tensor<2x64xf32>, %w: tensor<64x12xf32>) -> tensor<2x12xf32> {
  %y = benday.matmul %x, %w : (tensor<2x64xf32>, tensor<64x12xf32>) -> tensor<2x12xf32>
  return %y : tensor<2x12xf32>
}

// -----

// CHECK-LABEL: func.func private @kernel
// CHECK-NOT: [0, 1, 2, 3, 12, 13, 14, 15]
func.func @negative_more_than_half(%x: tensor<2x64xf32>, %w: tensor<64x13xf32>) -> tensor<2x13xf32> {
  %y = benday.matmul %x, %w : (tensor<2x64xf32>, tensor<64x13xf32>) -> tensor<2x13xf32>
  return %y : tensor<2x13xf32>
}
