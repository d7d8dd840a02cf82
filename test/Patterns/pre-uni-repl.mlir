// RUN: benday-opt %s --benday-pre-uni-repl | FileCheck %s

// CHECK-LABEL: @sum_of_one_and_empty_pad(
// CHECK-NEXT: %[[Y:.*]] = benday.exp
// CHECK-NEXT: return %[[Y]]
func.func @sum_of_one_and_empty_pad(%x: tensor<3xf32>, %zero: tensor<f32>) -> tensor<3xf32> {
  %e = benday.exp %x : tensor<3xf32>
  %s = benday.sum %e : tensor<3xf32>
  %p = benday.pad %s, %zero low [0] high [0] between [0] : tensor<3xf32>, tensor<f32> -> tensor<3xf32>
  return %p : tensor<3xf32>
}

// CHECK-LABEL: @negative_real_work(
// CHECK: benday.sum
// CHECK: benday.pad
func.func @negative_real_work(%x: tensor<3xf32>, %zero: tensor<f32>) -> tensor<4xf32> {
  %e = benday.exp %x : tensor<3xf32>
  %s = benday.sum %e, %x : tensor<3xf32>
  %p = benday.pad %s, %zero low [1] high [0] between [0] : tensor<3xf32>, tensor<f32> -> tensor<4xf32>
  return %p : tensor<4xf32>
}

// CHECK-LABEL: @negative_not_computed(
// CHECK-NEXT: benday.sum
func.func @negative_not_computed(%x: tensor<3xf32>) -> tensor<3xf32> {
  %s = benday.sum %x : tensor<3xf32>
  return %s : tensor<3xf32>
}

// CHECK-LABEL: @negative_another_reader(
// CHECK: benday.sum
func.func @negative_another_reader(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %e = benday.exp %x : tensor<3xf32>
  %s = benday.sum %e : tensor<3xf32>
  return %e, %s : tensor<3xf32>, tensor<3xf32>
}
