// RUN: benday-opt %s --split-input-file --benday-decompose --cse --benday-fuse \
// RUN:   --benday-lower-to-linalg --benday-vectorize | FileCheck %s

// Each step of the sum fetches a little of the next panel.
// CHECK-LABEL: func.func @run(
// CHECK: func.func private @kernel
// CHECK: scf.for {{.*}} iter_args
// CHECK-NOT: vector.fma
// CHECK: memref.prefetch {{.*}} locality<2>
// CHECK: vector.fma
func.func @next_panel(%x: tensor<120x256xf32>) -> tensor<120x512xf32> {
  %w = benday.weight "w" : tensor<256x512xf32>
  %y = benday.matmul %x, %w : (tensor<120x256xf32>, tensor<256x512xf32>) -> tensor<120x512xf32>
  return %y : tensor<120x512xf32>
}

// -----

// The steps of this sum lie 2 KiB apart in x.
// CHECK-LABEL: func.func @run(
// CHECK: memref.prefetch {{.*}} locality<3>
func.func @far_steps(%x: tensor<256x512xf32>) -> tensor<512x16xf32> {
  %w = benday.weight "w" : tensor<256x16xf32>
  %columns = benday.transpose %x [1, 0] : tensor<256x512xf32> -> tensor<512x256xf32>
  %y = benday.matmul %columns, %w : (tensor<512x256xf32>, tensor<256x16xf32>) -> tensor<512x16xf32>
  return %y : tensor<512x16xf32>
}

// -----

// Results that outgrow the cache are fetched a tile ahead, before the sum.
// CHECK-LABEL: func.func @run(
// CHECK: func.func private @kernel
// CHECK-NOT: iter_args
// CHECK: memref.prefetch
// CHECK: iter_args
func.func @distant_results(%x: tensor<6000x16xf32>) -> tensor<6000x96xf32> {
  %w = benday.weight "w" : tensor<16x96xf32>
  %y = benday.matmul %x, %w : (tensor<6000x16xf32>, tensor<16x96xf32>) -> tensor<6000x96xf32>
  return %y : tensor<6000x96xf32>
}

// -----

// CHECK-LABEL: func.func @run(
// CHECK: func.func private @kernel
// CHECK-NOT: memref.prefetch
func.func @negative_one_row(%x: tensor<1x64xf32>) -> tensor<1x64xf32> {
  %w = benday.weight "w" : tensor<64x64xf32>
  %y = benday.matmul %x, %w : (tensor<1x64xf32>, tensor<64x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}
