// What is written in place shows in the number of calls.
// RUN: benday-opt %s --split-input-file --benday-fuse --benday-lower-to-linalg \
// RUN:   | FileCheck %s --implicit-check-not='call @'

// Both parts go straight to the output, and share one kernel.
// CHECK-LABEL: func.func @run(
// CHECK-NOT: memref.alloc
// CHECK-COUNT-2: call @kernel_0(
func.func @concat(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<8xf32> {
  %x = benday.exp %a : tensor<4xf32>
  %y = benday.exp %b : tensor<4xf32>
  %both = benday.concat %x, %y axis 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  return %both : tensor<8xf32>
}

// -----

// One call computes the inside, and one fills the border.
// CHECK-LABEL: func.func @run(
// CHECK-NOT: memref.alloc
// CHECK-COUNT-2: call @
func.func @pad(%a: tensor<4xf32>) -> tensor<6xf32> {
  %zero = benday.constant dense<0.0> : tensor<f32>
  %x = benday.exp %a : tensor<4xf32>
  %y = benday.pad %x, %zero low [2] high [0] between [0] : tensor<4xf32>, tensor<f32> -> tensor<6xf32>
  return %y : tensor<6xf32>
}

// -----

// CHECK-LABEL: func.func @run(
// CHECK: call @
// CHECK: memref.reinterpret_cast {{.*}} strides: [-2]
func.func @views_are_strides(%a: tensor<2x4xf32>) -> tensor<4xf32> {
  %flat = benday.reshape %a : tensor<2x4xf32> -> tensor<8xf32>
  %some = benday.slice %flat starts [7] steps [-2] : tensor<8xf32> -> tensor<4xf32>
  %y = benday.neg %some : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @run(
// CHECK-NOT: memref.alloc
// CHECK: call @
func.func @update_in_place(%g: tensor<4xf32>) {
  %w = benday.state "w" : tensor<4xf32>
  %next = benday.sub %w, %g : tensor<4xf32>
  benday.update %w, %next : tensor<4xf32>
  return
}

// -----

// Each result needs an old element from elsewhere.
// CHECK-LABEL: func.func @run(
// CHECK: memref.alloc
// CHECK-COUNT-2: call @
func.func @negative_update_from_other_elements(%g: tensor<4xf32>) {
  %w = benday.state "w" : tensor<4xf32>
  %reversed = benday.slice %w starts [3] steps [-1] : tensor<4xf32> -> tensor<4xf32>
  %next = benday.sub %reversed, %g : tensor<4xf32>
  benday.update %w, %next : tensor<4xf32>
  return
}

// -----

// A call that fails must leave the state as it was.
// CHECK-LABEL: func.func @run(
// CHECK: call @
// CHECK: cf.assert
// CHECK: call @
func.func @negative_update_before_a_check(%g: tensor<4xf32>, %ok: tensor<i1>) {
  %w = benday.state "w" : tensor<4xf32>
  %next = benday.sub %w, %g : tensor<4xf32>
  benday.check %ok, "not ok" : tensor<i1>
  benday.update %w, %next : tensor<4xf32>
  return
}
