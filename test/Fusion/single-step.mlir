// RUN: benday-opt %s --benday-add-single-step | FileCheck %s
// RUN: sed 's/ hidden / /' %s | benday-opt --benday-add-single-step | FileCheck %s --check-prefix=DENSE
// RUN: benday-opt %s --benday-add-single-step --benday-decompose --cse --benday-sink-views \
// RUN:   --benday-fuse --benday-place | FileCheck %s --check-prefix=PLACE

// CHECK: func.func @main
// CHECK: func.func @single_step(%arg0: tensor<1x2x1xf32>) -> tensor<1x2x1xf32>
// CHECK: benday.concat {{.*}} -> tensor<1x2x41xf32>
// CHECK: benday.slice {{.*}} starts [0, 0, 1]
// DENSE-NOT: @single_step

// Both versions slide through one ring, and copy the history only when it has reached the end.
// PLACE-COUNT-1: benday.ring_of
// PLACE-NOT: benday.ring_of
// PLACE: scf.if
// PLACE: plan.nest [2] reducing [2, 3]
// PLACE: scf.if
// PLACE: plan.nest [2, 40]
// PLACE: else
// PLACE: plan.nest [2, steps:64] reducing [2, 3] {{.*}}lanes = 1
// PLACE: scf.if
// PLACE: plan.nest [2, 40]
// PLACE: benday.versions
!block = tensor<1x2x?xf32, #benday.sizes<steps:64>>
!longer = tensor<1x2x?xf32, #benday.sizes<steps:64 + 40>>
func.func @main(%x: !block) -> !block {
  %w = benday.weight "w" : tensor<2x2x3xf32>
  %past = benday.state "history" carried hidden : tensor<1x2x40xf32>
  %all = benday.concat %past, %x axis 2 : (tensor<1x2x40xf32>, !block) -> !longer
  %last = benday.slice %all starts [0, 0, steps:64] steps [1, 1, 1] : !longer -> tensor<1x2x40xf32>
  %y = benday.conv %all, %w strides [1] dilations [20] low [0] high [0] groups 1
      : (!longer, tensor<2x2x3xf32>) -> !block
  benday.update %past, %last : tensor<1x2x40xf32>
  return %y : !block
}
