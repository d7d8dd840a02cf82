// RUN: benday-opt %s --benday-sink-views --cse | FileCheck %s

// CHECK-LABEL: @past_a_transpose(
// CHECK: %[[SUM:.*]] = benday.reduce
// CHECK-NEXT: %[[OTHER:.*]] = benday.transpose %arg1 [1, 0]
// CHECK-NEXT: %[[RESULT:.*]] = benday.add %[[SUM]], %[[OTHER]]
// CHECK-NEXT: benday.transpose %[[RESULT]] [1, 0]
func.func @past_a_transpose(%x: tensor<2x3x5xf32>, %b: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %sum = benday.reduce sum %x [2] : tensor<2x3x5xf32> -> tensor<2x3xf32>
  %turned = benday.transpose %sum [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %y = benday.add %turned, %b : tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// CHECK-LABEL: @past_merged_axes(
// CHECK: benday.relu {{.*}} : tensor<2x3xf32>
// CHECK-NEXT: benday.reshape
func.func @past_merged_axes(%x: tensor<2x3x5xf32>) -> tensor<6xf32> {
  %sum = benday.reduce sum %x [2] : tensor<2x3x5xf32> -> tensor<2x3xf32>
  %flat = benday.reshape %sum : tensor<2x3xf32> -> tensor<6xf32>
  %y = benday.relu %flat : tensor<6xf32>
  return %y : tensor<6xf32>
}

// The other operand would have to merge its axes, which may take a copy.
// CHECK-LABEL: @negative_split_axes(
// CHECK: benday.add {{.*}} : tensor<2x3xf32>
func.func @negative_split_axes(%x: tensor<6x5xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %sum = benday.reduce sum %x [1] : tensor<6x5xf32> -> tensor<6xf32>
  %split = benday.reshape %sum : tensor<6xf32> -> tensor<2x3xf32>
  %y = benday.add %split, %b : tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// There is no op before the view to fuse with.
// CHECK-LABEL: @negative_view_of_an_input(
// CHECK-NEXT: benday.transpose
func.func @negative_view_of_an_input(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %turned = benday.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %y = benday.relu %turned : tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// CHECK-LABEL: @bytes_are_converted_last(
// CHECK-NEXT: benday.transpose %arg0
// CHECK-NEXT: benday.cast
// CHECK-NEXT: benday.reduce
func.func @bytes_are_converted_last(%x: tensor<2x3xui8>) -> tensor<3xf32> {
  %wide = benday.cast %x : tensor<2x3xui8> -> tensor<2x3xf32>
  %turned = benday.transpose %wide [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %y = benday.reduce sum %turned [1] : tensor<3x2xf32> -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @negative_wider_input(
// CHECK-NEXT: benday.cast %arg0
// CHECK-NEXT: benday.transpose
func.func @negative_wider_input(%x: tensor<2x3xi64>) -> tensor<3x2xf32> {
  %wide = benday.cast %x : tensor<2x3xi64> -> tensor<2x3xf32>
  %y = benday.transpose %wide [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// CHECK-LABEL: @negative_widened_terms(
// CHECK: benday.transpose
// CHECK-NEXT: benday.cast
// CHECK-NEXT: benday.reduce
func.func @negative_widened_terms(%x: tensor<2x3xf32>) -> tensor<3xf64> {
  %powers = benday.exp %x : tensor<2x3xf32>
  %turned = benday.transpose %powers [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %wide = benday.cast %turned : tensor<3x2xf32> -> tensor<3x2xf64>
  %y = benday.reduce sum %wide [1] : tensor<3x2xf64> -> tensor<3xf64>
  return %y : tensor<3xf64>
}

// The vectors of this sum run along its first axis, so what follows stays in a kernel of its own.
// CHECK-LABEL: @negative_transposed_sum(
// CHECK: benday.reshape
// CHECK-NEXT: benday.tanh
func.func @negative_transposed_sum(%x: tensor<16x3x9xf32>) -> tensor<48xf32> {
  %sum = benday.reduce sum %x [2] {lanes = 0} : tensor<16x3x9xf32> -> tensor<16x3xf32>
  %flat = benday.reshape %sum : tensor<16x3xf32> -> tensor<48xf32>
  %y = benday.tanh %flat : tensor<48xf32>
  return %y : tensor<48xf32>
}
