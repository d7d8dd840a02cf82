// RUN: benday-opt %s --benday-winograd | FileCheck %s
// RUN: benday-opt %s --benday-winograd --cse --benday-prune --benday-fuse | FileCheck %s --check-prefix=FUSED
// RUN: benday-opt %s --benday-winograd | benday-opt --cse --benday-prune --benday-fuse \
// RUN:   | FileCheck %s --check-prefix=FUSED

// Tiles of 4x4 results read 6x6 inputs, and take 36 products in place of 144.
// CHECK-LABEL: @tiles(
// CHECK-NOT: benday.conv
// CHECK: benday.window {{.*}} [6, 6] strides [4, 4]
// CHECK: benday.reduce sum {{.*}} tensor<6x6x1x7x7x64x64xf32> -> tensor<6x6x1x7x7x64xf32>
// Each transform is one kernel.
// FUSED-LABEL: @tiles(
// FUSED: %{{.*}}:36 = benday.kernel
// FUSED: %{{.*}}:16 = benday.kernel
func.func @tiles(%x: tensor<1x64x28x28xf32>) -> tensor<1x64x28x28xf32> {
  %w = benday.weight "w" : tensor<64x64x3x3xf32>
  %y = benday.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] groups 1
      : (tensor<1x64x28x28xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x28x28xf32>
  return %y : tensor<1x64x28x28xf32>
}

// Reading the larger weights would take longer than the products that they save.
// CHECK-LABEL: @negative_small_image(
// CHECK: benday.conv
func.func @negative_small_image(%x: tensor<1x256x3x3xf32>) -> tensor<1x256x3x3xf32> {
  %w = benday.weight "v" : tensor<256x256x3x3xf32>
  %y = benday.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] groups 1
      : (tensor<1x256x3x3xf32>, tensor<256x256x3x3xf32>) -> tensor<1x256x3x3xf32>
  return %y : tensor<1x256x3x3xf32>
}

// CHECK-LABEL: @negative_strided(
// CHECK: benday.conv
func.func @negative_strided(%x: tensor<1x64x56x56xf32>) -> tensor<1x64x28x28xf32> {
  %w = benday.weight "w" : tensor<64x64x3x3xf32>
  %y = benday.conv %x, %w strides [2, 2] dilations [1, 1] low [1, 1] high [1, 1] groups 1
      : (tensor<1x64x56x56xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x28x28xf32>
  return %y : tensor<1x64x28x28xf32>
}

// CHECK-LABEL: @negative_weights_that_change(
// CHECK: benday.conv
func.func @negative_weights_that_change(%x: tensor<1x64x28x28xf32>, %w: tensor<64x64x3x3xf32>) -> tensor<1x64x28x28xf32> {
  %y = benday.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] groups 1
      : (tensor<1x64x28x28xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x28x28xf32>
  return %y : tensor<1x64x28x28xf32>
}

// The padding fills up the last tile, whatever the length.
// CHECK-LABEL: @along_a_run_time_size(
// CHECK: benday.pad {{.*}} high [0, {{.*}}floordiv(
// CHECK-NOT: benday.conv
func.func @along_a_run_time_size(%x: tensor<1x128x?xf32>) -> tensor<1x128x?xf32> {
  %w = benday.weight "u" : tensor<128x128x3xf32>
  %y = benday.conv %x, %w strides [1] dilations [1] low [1] high [1] groups 1
      : (tensor<1x128x?xf32>, tensor<128x128x3xf32>) -> tensor<1x128x?xf32>
  return %y : tensor<1x128x?xf32>
}

// A sum of small integers must not fall just short of a whole number.
// CHECK-LABEL: @negative_cut_to_integers(
// CHECK: benday.conv
func.func @negative_cut_to_integers(%x: tensor<1x64x28x28xf32>) -> tensor<1x64x28x28xi32> {
  %w = benday.weight "w" : tensor<64x64x3x3xf32>
  %y = benday.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] groups 1
      : (tensor<1x64x28x28xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x28x28xf32>
  %positive = benday.relu %y : tensor<1x64x28x28xf32>
  %whole = benday.cast %positive : tensor<1x64x28x28xf32> -> tensor<1x64x28x28xi32>
  return %whole : tensor<1x64x28x28xi32>
}

// A residual differs from place to place, and so waits until the tiles are put together.
// CHECK-LABEL: @epilogue(
// CHECK-COUNT-16: benday.relu {{.*}} : tensor<1x7x7x64xf32>
// CHECK: benday.concat
// CHECK: benday.add %{{.*}}, %arg0 : tensor<1x64x28x28xf32>
func.func @epilogue(%x: tensor<1x64x28x28xf32>) -> tensor<1x64x28x28xf32> {
  %w = benday.weight "epilogue" : tensor<64x64x3x3xf32>
  %sum = benday.conv %x, %w strides [1, 1] dilations [1, 1] low [1, 1] high [1, 1] groups 1
      : (tensor<1x64x28x28xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x28x28xf32>
  %active = benday.relu %sum : tensor<1x64x28x28xf32>
  %y = benday.add %active, %x : tensor<1x64x28x28xf32>
  return %y : tensor<1x64x28x28xf32>
}
