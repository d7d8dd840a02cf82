// RUN: benday-opt %s --split-input-file --benday-unroll-windows | FileCheck %s

// Three taps of two channels become six channels, so nothing slides along the run-time size.
// CHECK-LABEL: @along_steps
// CHECK: benday.conv {{.*}} low [0] high [0] {{.*}}tensor<4x6x1xf32>
!in = tensor<1x2x?xf32, #benday.sizes<steps:64>>
!out = tensor<1x4x?xf32, #benday.sizes<steps:64>>
func.func @along_steps(%x: !in, %w: tensor<4x2x3xf32>) -> !out {
  %y = benday.conv %x, %w strides [1] dilations [1] low [1] high [1] groups 1 : (!in, tensor<4x2x3xf32>) -> !out
  return %y : !out
}

// -----

// CHECK-LABEL: @negative_fixed
// CHECK-NEXT: benday.conv {{.*}} low [1] high [1]
func.func @negative_fixed(%x: tensor<1x2x8xf32>, %w: tensor<4x2x3xf32>) -> tensor<1x4x8xf32> {
  %y = benday.conv %x, %w strides [1] dilations [1] low [1] high [1] groups 1
      : (tensor<1x2x8xf32>, tensor<4x2x3xf32>) -> tensor<1x4x8xf32>
  return %y : tensor<1x4x8xf32>
}
