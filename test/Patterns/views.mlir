// RUN: benday-opt %s --benday-transpose-to-reshape | FileCheck %s --check-prefix=RESHAPE
// RUN: benday-opt %s --benday-view-simplify --benday-prune | FileCheck %s --check-prefix=MERGE

// RESHAPE-LABEL: @unit_axis(
// RESHAPE-NEXT: benday.reshape
func.func @unit_axis(%x: tensor<1x8xf32>) -> tensor<8x1xf32> {
  %y = benday.transpose %x [1, 0] : tensor<1x8xf32> -> tensor<8x1xf32>
  return %y : tensor<8x1xf32>
}

// RESHAPE-LABEL: @negative_square(
// RESHAPE-NEXT: benday.transpose
func.func @negative_square(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = benday.transpose %x [1, 0] : tensor<2x2xf32> -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// MERGE-LABEL: @pairs(
// MERGE-NEXT: benday.slice %arg0 starts [16] steps [-2] : tensor<20xf32> -> tensor<6xf32>
// MERGE-NEXT: benday.reshape {{.*}} -> tensor<1x2x3xf32>
// MERGE-NEXT: benday.transpose {{.*}} [2, 0, 1]
// MERGE-NEXT: return
func.func @pairs(%x: tensor<20xf32>) -> tensor<3x1x2xf32> {
  %a = benday.slice %x starts [2] steps [2] : tensor<20xf32> -> tensor<9xf32>
  %b = benday.slice %a starts [7] steps [-1] : tensor<9xf32> -> tensor<6xf32>
  %c = benday.reshape %b : tensor<6xf32> -> tensor<3x2xf32>
  %d = benday.reshape %c : tensor<3x2xf32> -> tensor<1x2x3xf32>
  %e = benday.transpose %d [0, 2, 1] : tensor<1x2x3xf32> -> tensor<1x3x2xf32>
  %f = benday.transpose %e [1, 0, 2] : tensor<1x3x2xf32> -> tensor<3x1x2xf32>
  return %f : tensor<3x1x2xf32>
}

// The last element of the reversal is the first, whatever the length.
// MERGE-LABEL: @slices_of_a_run_time_size(
// MERGE-NEXT: benday.slice %arg0 starts [0]
func.func @slices_of_a_run_time_size(%x: tensor<?xf32>) -> tensor<1xf32> {
  %a = benday.slice %x starts [-1] steps [-1] : tensor<?xf32> -> tensor<?xf32>
  %b = benday.slice %a starts [-1] steps [1] : tensor<?xf32> -> tensor<1xf32>
  return %b : tensor<1xf32>
}
