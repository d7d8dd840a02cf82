// RUN: benday-opt %s --benday-set-target=target=thumbv7em-none-eabihf --benday-fuse \
// RUN:   --benday-lower-to-linalg | FileCheck %s --check-prefix=SCARCE
// RUN: benday-opt %s --benday-fuse --benday-lower-to-linalg | FileCheck %s

// Where memory is scarce, the padding after a row is also that before the next: 4 * 6 + 1.
// SCARCE: sizes: [4, 7], strides: [6, 1] : memref<25xf32>
// CHECK: sizes: [4, 7], strides: [7, 1] : memref<28xf32>
func.func @rows(%a: tensor<4x5xf32>) -> tensor<4xf32> {
  %zero = benday.constant dense<0.0> : tensor<f32>
  %x = benday.exp %a : tensor<4x5xf32>
  %padded = benday.pad %x, %zero low [0, 1] high [0, 1] between [0, 0] : tensor<4x5xf32>, tensor<f32> -> tensor<4x7xf32>
  %y = benday.reduce max %padded [1] : tensor<4x7xf32> -> tensor<4xf32>
  return %y : tensor<4xf32>
}
