// RUN: benday-opt %s --split-input-file --benday-fuse --benday-lower-to-linalg | FileCheck %s

// The factors differ, and become an argument. The offset is the same, and stays.
// CHECK-LABEL: module
// CHECK: %[[FIRST:.*]] = arith.constant 3.0
// CHECK-NEXT: call @kernel_0({{.*}}, %[[FIRST]])
// CHECK: %[[SECOND:.*]] = arith.constant 5.0
// CHECK-NEXT: call @kernel_0({{.*}}, %[[SECOND]])
// CHECK: func.func private @kernel_0({{.*}}, %[[FACTOR:[a-z0-9]*]]: f32)
// CHECK: arith.mulf %{{.*}}, %[[FACTOR]]
// CHECK-NEXT: arith.constant 7.0
// CHECK-NOT: func.func private
func.func @factors(%a: tensor<64xf32>, %b: tensor<64xf32>) -> (tensor<64xf32>, tensor<64xf32>) {
  %three = benday.constant dense<3.0> : tensor<64xf32>
  %five = benday.constant dense<5.0> : tensor<64xf32>
  %seven = benday.constant dense<7.0> : tensor<64xf32>
  %p = benday.mul %a, %three : tensor<64xf32>
  %y = benday.add %p, %seven : tensor<64xf32>
  %q = benday.mul %b, %five : tensor<64xf32>
  %z = benday.add %q, %seven : tensor<64xf32>
  return %y, %z : tensor<64xf32>, tensor<64xf32>
}

// -----

// A division by a known integer takes far fewer instructions.
// CHECK-LABEL: module
// CHECK-COUNT-2: func.func private @kernel
func.func @negative_divisors(%a: tensor<64xi32>, %b: tensor<64xi32>) -> (tensor<64xi32>, tensor<64xi32>) {
  %three = benday.constant dense<3> : tensor<64xi32>
  %five = benday.constant dense<5> : tensor<64xi32>
  %y = benday.div %a, %three : tensor<64xi32>
  %z = benday.div %b, %five : tensor<64xi32>
  return %y, %z : tensor<64xi32>, tensor<64xi32>
}
