// RUN: benday-opt %s --split-input-file --benday-decompose --cse --benday-fuse --benday-place \
// RUN:   | FileCheck %s

// The transposition becomes strides. The sum gets its lanes, and no tile yet.
// CHECK-LABEL: func.func @run(
// CHECK-SAME: %[[X:.*]]: memref<122880xi8>, %[[Y:.*]]: memref<61440xi8>)
// CHECK-NEXT: plan.nest [120, 128] reducing [256] schedule<lanes = 1> {
// CHECK-NEXT: plan.read %[[X]] : {{.*}} strides [1, 0, 120]
// CHECK-NEXT: plan.read @weight_0 strides [0, 1, 128]
// CHECK-NEXT: benday.mul
// CHECK-NEXT: plan.accumulate sum
// CHECK-NEXT: %[[RESULT:.*]] = benday.tanh
// CHECK-NEXT: plan.write %[[RESULT]] to %[[Y]] : {{.*}} strides [128, 1, 0]
func.func @layer(%x: tensor<256x120xf32>) -> tensor<120x128xf32> {
  %w = benday.weight "w" : tensor<256x128xf32>
  %rows = benday.transpose %x [1, 0] : tensor<256x120xf32> -> tensor<120x256xf32>
  %sum = benday.matmul %rows, %w : (tensor<120x256xf32>, tensor<256x128xf32>) -> tensor<120x128xf32>
  %y = benday.tanh %sum : tensor<120x128xf32>
  return %y : tensor<120x128xf32>
}

// -----

// Each symbol is an argument, and memory is dense at the sizes of a call, so the axes merge.
// CHECK-LABEL: func.func @run(
// CHECK-SAME: %[[BATCH:.*]]: index, %[[STEPS:.*]]: index, %{{.*}}: memref<160xi8>,
// CHECK: plan.nest [batch:4 * steps:10] where [batch:4, steps:10] = [%[[BATCH]], %[[STEPS]]]
// CHECK-NEXT: strides [1]
!both = tensor<?x?xf32, #benday.sizes<batch:4, steps:10>>
func.func @symbols(%x: !both) -> !both {
  %y = benday.exp %x : !both
  return %y : !both
}

// -----

// A stride may be a formula.
// CHECK-LABEL: func.func @run(
// CHECK: plan.read %{{.*}} offset steps:10 - 1 strides [-1, steps:10]
// CHECK-NEXT: plan.write {{.*}} strides [batch:4, 1]
!given = tensor<?x?xf32, #benday.sizes<batch:4, steps:10>>
!turned = tensor<?x?xf32, #benday.sizes<steps:10, batch:4>>
func.func @strides(%x: !given) -> !turned {
  %back = benday.slice %x starts [0, steps:10 - 1] steps [1, -1] : !given -> !given
  %y = benday.transpose %back [1, 0] : !given -> !turned
  return %y : !turned
}

// -----

// A count is stored before it is checked, so that the caller can make room for it.
// CHECK-LABEL: func.func @run(
// CHECK-SAME: %[[ROOM:.*]]: index,
// CHECK: memref.store
// CHECK: cf.assert {{.*}}is negative
// CHECK: arith.cmpi sle, %[[COUNT:.*]], %[[ROOM]]
// CHECK-NEXT: cf.assert {{.*}}is over its bound of 8
// CHECK: plan.nest [data(n:8)] where [data(n:8)] = [%[[COUNT]]]
!some = tensor<?xi64, #benday.sizes<data(n:8)>>
func.func @size_from_data(%count: tensor<i64>) -> !some {
  benday.size %count as data(n:8) : tensor<i64>
  %y = benday.iota : !some
  return %y : !some
}

// -----

// CHECK: memref.global {{.*}}benday.role = "carried", benday.state = "h"
// CHECK-LABEL: func.func @run(
// CHECK: plan.read @[[STATE:state_[0-9]+]]
// CHECK: plan.write {{.*}} to @[[STATE]]
func.func @state_in_place() {
  %h = benday.state "h" carried : tensor<8xf32>
  %next = benday.exp %h : tensor<8xf32>
  benday.update %h, %next : tensor<8xf32>
  return
}

// -----

// The caller wants the pixels innermost, so vectors along the channels would serve no later layer.
// CHECK-LABEL: func.func @run(
// CHECK: plan.nest [80, 4096] reducing [74, 1] schedule<lanes = 1>
func.func @channels_first(%x: tensor<1x74x4096xf32>) -> tensor<1x80x4096xf32> {
  %w = benday.weight "w" : tensor<80x74x1xf32>
  %y = benday.conv %x, %w strides [1] dilations [1] low [0] high [0] groups 1
      : (tensor<1x74x4096xf32>, tensor<80x74x1xf32>) -> tensor<1x80x4096xf32>
  return %y : tensor<1x80x4096xf32>
}
