// RUN: benday-opt %s --benday-sum-to-add | FileCheck %s --check-prefix=ADD
// RUN: benday-opt %s --benday-pad-sum --benday-prune | FileCheck %s --check-prefix=PAD
// RUN: benday-opt %s --benday-negative-one-scale | FileCheck %s --check-prefix=NEG
// RUN: benday-opt %s --benday-expand-cast --benday-prune | FileCheck %s --check-prefix=CAST

// Only the sum of two.
// ADD-LABEL: @sums(
// ADD-NEXT: benday.add
// ADD-NEXT: benday.sum
func.func @sums(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = benday.sum %x, %x : tensor<4xf32>
  %b = benday.sum %a, %x, %x : tensor<4xf32>
  return %b : tensor<4xf32>
}

// PAD-LABEL: @side_by_side(
// PAD-NEXT: benday.concat %arg0, %arg1
// PAD-NEXT: return
func.func @side_by_side(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<5xf32> {
  %zero = benday.constant dense<0.0> : tensor<f32>
  %x = benday.pad %a, %zero low [0] high [3] between [0] : tensor<2xf32>, tensor<f32> -> tensor<5xf32>
  %y = benday.pad %b, %zero low [2] high [0] between [0] : tensor<3xf32>, tensor<f32> -> tensor<5xf32>
  %sum = benday.add %y, %x : tensor<5xf32>
  return %sum : tensor<5xf32>
}

// PAD-LABEL: @negative_overlap(
// PAD: benday.add
func.func @negative_overlap(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<4xf32> {
  %zero = benday.constant dense<0.0> : tensor<f32>
  %x = benday.pad %a, %zero low [0] high [2] between [0] : tensor<2xf32>, tensor<f32> -> tensor<4xf32>
  %y = benday.pad %b, %zero low [1] high [0] between [0] : tensor<3xf32>, tensor<f32> -> tensor<4xf32>
  %sum = benday.add %x, %y : tensor<4xf32>
  return %sum : tensor<4xf32>
}

// Only where every factor is -1.
// NEG-LABEL: @scales(
// NEG: benday.neg %arg0
// NEG-NEXT: benday.mul
func.func @scales(%x: tensor<2xf32>) -> tensor<2xf32> {
  %all = benday.constant dense<-1.0> : tensor<2xf32>
  %some = benday.constant dense<[-1.0, 1.0]> : tensor<2xf32>
  %a = benday.mul %all, %x : tensor<2xf32>
  %b = benday.mul %a, %some : tensor<2xf32>
  return %b : tensor<2xf32>
}

// CAST-LABEL: @cast_of_a_broadcast(
// CAST-NEXT: benday.cast %arg0
// CAST-NEXT: benday.broadcast
func.func @cast_of_a_broadcast(%x: tensor<3xi32>) -> tensor<9x3xf32> {
  %wide = benday.broadcast %x : tensor<3xi32> -> tensor<9x3xi32>
  %y = benday.cast %wide : tensor<9x3xi32> -> tensor<9x3xf32>
  return %y : tensor<9x3xf32>
}

// CAST-LABEL: @negative_cast_of_a_slice(
// CAST-NEXT: benday.slice
func.func @negative_cast_of_a_slice(%x: tensor<9xi32>) -> tensor<3xf32> {
  %few = benday.slice %x starts [0] steps [1] : tensor<9xi32> -> tensor<3xi32>
  %y = benday.cast %few : tensor<3xi32> -> tensor<3xf32>
  return %y : tensor<3xf32>
}
