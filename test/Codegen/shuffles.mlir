// RUN: benday-opt %s --split-input-file --benday-decompose --cse --benday-fuse \
// RUN:   --benday-lower-to-linalg --benday-vectorize \
// RUN:   | FileCheck %s --implicit-check-not=vector.extract --implicit-check-not=vector.insert

// Three planes become pixels in whole vectors.
// CHECK-LABEL: func.func private @kernel
// CHECK-COUNT-3: vector.store {{.*}} vector<8xf32>
func.func @interleaved(%x: tensor<3x64xf32>) -> tensor<64x3xf32> {
  %y = benday.transpose %x [1, 0] : tensor<3x64xf32> -> tensor<64x3xf32>
  return %y : tensor<64x3xf32>
}

// -----

// The lanes run along the columns of the product, and the six rows of each are stored as one run.
// CHECK-LABEL: func.func private @kernel
// CHECK: vector.fma
// CHECK-COUNT-16: vector.store {{.*}} vector<6xf32>
func.func @runs(%x: tensor<6x256xf32>) -> tensor<64x6xf32> {
  %w = benday.weight "w" : tensor<256x64xf32>
  %sum = benday.matmul %x, %w : (tensor<6x256xf32>, tensor<256x64xf32>) -> tensor<6x64xf32>
  %y = benday.transpose %sum [1, 0] : tensor<6x64xf32> -> tensor<64x6xf32>
  return %y : tensor<64x6xf32>
}

// -----

// Each term of seven lanes is one load. The result is stored without a mask.
// CHECK-LABEL: func.func private @kernel
// CHECK: vector.maskedload {{.*}} into vector<8xf32>
// CHECK: vector.store {{.*}} vector<7xf32>
func.func @masked_terms(%x: tensor<30x7xf32>) -> tensor<7xf32> {
  %y = benday.reduce sum %x [0] : tensor<30x7xf32> -> tensor<7xf32>
  return %y : tensor<7xf32>
}
