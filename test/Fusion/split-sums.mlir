// RUN: benday-opt %s --benday-decompose --benday-split-sums --benday-prune | FileCheck %s

// CHECK-LABEL: @long_sum(
// CHECK: %[[FIRST:.*]] = benday.reduce sum {{.*}} tensor<32x64x501xf32>
// CHECK: %[[SECOND:.*]] = benday.reduce sum {{.*}} tensor<32x64x500xf32>
// CHECK-NEXT: benday.add %[[FIRST]], %[[SECOND]]
func.func @long_sum(%x: tensor<32x1001xf32>, %w: tensor<1001x64xf32>) -> tensor<32x64xf32> {
  %y = benday.matmul %x, %w : (tensor<32x1001xf32>, tensor<1001x64xf32>) -> tensor<32x64xf32>
  return %y : tensor<32x64xf32>
}

// One row reads each weight just once.
// CHECK-LABEL: @negative_one_row(
// CHECK: benday.reduce sum {{.*}} tensor<1x64x1001xf32>
// CHECK-NEXT: return
func.func @negative_one_row(%x: tensor<1x1001xf32>, %w: tensor<1001x64xf32>) -> tensor<1x64xf32> {
  %y = benday.matmul %x, %w : (tensor<1x1001xf32>, tensor<1001x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// The parts are cut for the usual length. A shorter call leaves the last without terms.
// CHECK-LABEL: @along_a_run_time_size(
// CHECK-COUNT-2: benday.reduce sum
// CHECK-NEXT: benday.add
!rows = tensor<32x?xf32, #benday.sizes<steps:1000>>
!columns = tensor<?x64xf32, #benday.sizes<steps:1000>>
func.func @along_a_run_time_size(%x: !rows, %w: !columns) -> tensor<32x64xf32> {
  %y = benday.matmul %x, %w : (!rows, !columns) -> tensor<32x64xf32>
  return %y : tensor<32x64xf32>
}
