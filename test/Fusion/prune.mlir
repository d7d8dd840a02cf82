// RUN: benday-opt %s --benday-prune | FileCheck %s

// CHECK-LABEL: @unused_chain(
// CHECK-NEXT: return
func.func @unused_chain(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = benday.exp %x : tensor<4xf32>
  %b = benday.neg %a : tensor<4xf32>
  return %x : tensor<4xf32>
}

// CHECK-LABEL: @unused_output_of_a_scan(
// CHECK-NEXT: benday.scan {{.*}} -> tensor<4xf32> {
// CHECK-NOT: benday.exp
func.func @unused_output_of_a_scan(%h: tensor<4xf32>, %xs: tensor<2x4xf32>) -> tensor<4xf32> {
  %last, %all = benday.scan states(%h) sequences(%xs)
      : (tensor<4xf32>, tensor<2x4xf32>) -> (tensor<4xf32>, tensor<2x4xf32>) {
  ^bb0(%state: tensor<4xf32>, %x: tensor<4xf32>):
    %next = benday.add %state, %x : tensor<4xf32>
    %y = benday.exp %next : tensor<4xf32>
    benday.yield %next, %y : tensor<4xf32>, tensor<4xf32>
  }
  return %last : tensor<4xf32>
}

// An idle state, an unread sequence and a second copy of an output.
// CHECK-LABEL: @idle_operands_of_a_scan(
// CHECK-NEXT: %[[Y:.*]] = benday.scan states() sequences(%arg2) :
// CHECK: return %[[Y]], %[[Y]]
func.func @idle_operands_of_a_scan(%h: tensor<f32>, %as: tensor<2xf32>, %bs: tensor<2xf32>)
    -> (tensor<2xf32>, tensor<2xf32>) {
  %r:3 = benday.scan states(%h) sequences(%as, %bs)
      : (tensor<f32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<f32>, tensor<2xf32>, tensor<2xf32>) {
  ^bb0(%state: tensor<f32>, %a: tensor<f32>, %b: tensor<f32>):
    %y = benday.exp %b : tensor<f32>
    benday.yield %state, %y, %y : tensor<f32>, tensor<f32>, tensor<f32>
  }
  return %r#1, %r#2 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @negative_condition_of_a_check(
// CHECK-NEXT: benday.less
// CHECK-NEXT: benday.check
func.func @negative_condition_of_a_check(%a: tensor<i64>, %b: tensor<i64>) {
  %ok = benday.less %a, %b : tensor<i64>
  benday.check %ok, "too large" : tensor<i1>
  return
}
