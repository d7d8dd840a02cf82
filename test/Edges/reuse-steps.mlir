// RUN: benday-opt %s --benday-reuse-steps | FileCheck %s
// RUN: sed 's/ hidden / /' %s | benday-opt --benday-reuse-steps | FileCheck %s --check-prefix=DENSE

// The first window would compute 2 steps that the previous call has computed already.
// CHECK-DAG: %[[FILLED:.*]] = benday.state "filled#2" derived
// CHECK-DAG: %[[CACHE:.*]] = benday.state "cache#1" derived {{.*}} tensor<1x2x2xf32>
// CHECK: %[[PAST:.*]] = benday.if %[[FILLED]]
// CHECK-NEXT: benday.yield %[[CACHE]]
// CHECK-NEXT: else
// CHECK-NEXT: benday.conv {{.*}} -> tensor<1x2x10xf32>
// CHECK: %[[NEW:.*]] = benday.conv {{.*}} -> tensor<1x2x8xf32>
// CHECK-NEXT: %[[ALL:.*]] = benday.concat %[[PAST]], %[[NEW]]
// CHECK: benday.conv %[[ALL]]
// CHECK: benday.update %[[CACHE]]
// DENSE-NOT: derived
func.func @padded_once(%x: tensor<1x2x8xf32>) -> tensor<1x2x8xf32> {
  %w = benday.weight "w" : tensor<2x2x3xf32>
  %past = benday.state "history" carried hidden : tensor<1x2x4xf32>
  %all = benday.concat %past, %x axis 2 : (tensor<1x2x4xf32>, tensor<1x2x8xf32>) -> tensor<1x2x12xf32>
  %last = benday.slice %all starts [0, 0, 8] steps [1, 1, 1] : tensor<1x2x12xf32> -> tensor<1x2x4xf32>
  %y = benday.conv %all, %w strides [1] dilations [1] low [0] high [0] groups 1
      : (tensor<1x2x12xf32>, tensor<2x2x3xf32>) -> tensor<1x2x10xf32>
  %z = benday.conv %y, %w strides [1] dilations [1] low [0] high [0] groups 1
      : (tensor<1x2x10xf32>, tensor<2x2x3xf32>) -> tensor<1x2x8xf32>
  benday.update %past, %last : tensor<1x2x4xf32>
  return %z : tensor<1x2x8xf32>
}
