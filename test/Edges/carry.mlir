// RUN: benday-opt %s --split-input-file --verify-diagnostics --benday-carry='outputs=next inputs=h' \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @pair(
// CHECK-SAME: %[[X:.*]]: tensor<4xf32> {benday.name = "x"}) -> (tensor<4xf32> {benday.name = "y"})
// CHECK: %[[H:.*]] = benday.state "h" carried
// CHECK: %[[SUM:.*]] = benday.add %[[X]], %[[H]]
// CHECK: benday.update %[[H]], %[[SUM]]
func.func @pair(%x: tensor<4xf32> {benday.name = "x"}, %h: tensor<4xf32> {benday.name = "h"})
    -> (tensor<4xf32> {benday.name = "next"}, tensor<4xf32> {benday.name = "y"}) {
  %sum = benday.add %x, %h : tensor<4xf32>
  %y = benday.tanh %sum : tensor<4xf32>
  return %sum, %y : tensor<4xf32>, tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @on_a_condition(
// CHECK: %[[H:.*]] = benday.state "h" carried
// CHECK: %[[NEXT:.*]] = benday.neg %[[H]]
// CHECK: %[[KEPT:.*]] = benday.select %{{.*}}, %[[NEXT]], %[[H]]
// CHECK: benday.update %[[H]], %[[KEPT]]
// CHECK-NEXT: return{{$}}
func.func @on_a_condition(%is_sound: tensor<i1>, %h: tensor<4xf32> {benday.name = "h"})
    -> (tensor<4xf32> {benday.name = "next"}, tensor<i1> {benday.commits}) {
  %next = benday.neg %h : tensor<4xf32>
  return %next, %is_sound : tensor<4xf32>, tensor<i1>
}

// -----

// expected-error @+1 {{"next" is float32 [3], so it cannot be carried into "h", which is float32 [4]}}
func.func @other_shape(%x: tensor<3xf32>, %h: tensor<4xf32> {benday.name = "h"})
    -> (tensor<3xf32> {benday.name = "next"}) {
  return %x : tensor<3xf32>
}

// -----

// expected-error @+1 {{it is no input}}
func.func @no_input(%x: tensor<3xf32>) -> (tensor<3xf32> {benday.name = "next"}) {
  return %x : tensor<3xf32>
}

// -----

// expected-error @+1 {{there is no result "next"}}
func.func @no_result(%h: tensor<3xf32> {benday.name = "h"}) -> tensor<3xf32> {
  return %h : tensor<3xf32>
}

// -----

// The state has its growing axis first, and a second one says how much of it is in use.
// CHECK-LABEL: func.func @growing(
// CHECK: %[[USED:.*]] = benday.state "h/length" carried
// CHECK-NEXT: benday.size %[[USED]] as data(past:16)
// CHECK-NEXT: benday.require -data(past:16) + 13, {{.*}} hard
// CHECK: %[[H:.*]] = benday.state "h" carried grows 1 : tensor<16x2xf32>
// CHECK: benday.update %[[H]], %{{.*}} appends
!past = tensor<2x?xf32, #benday.sizes<data(past:16)>>
!present = tensor<2x?xf32, #benday.sizes<data(past:16) + 3>>
func.func @growing(%x: tensor<2x3xf32>, %h: !past {benday.name = "h"}) -> (!present {benday.name = "next"}) {
  %next = benday.concat %h, %x axis 1 : (!past, tensor<2x3xf32>) -> !present
  return %next : !present
}
