// RUN: benday-opt %s --benday-slice2slice-subsample | FileCheck %s

// CHECK-LABEL: @long_steps(
// CHECK-NEXT: %[[DENSE:.*]] = benday.slice %{{.*}} starts [0, 4, 1] steps [1, -1, 1] {{.*}} -> tensor<?x5x4xf32>
// CHECK-NEXT: benday.subsample %[[DENSE]] [1, 2, 3] {{.*}} -> tensor<?x3x2xf32>
func.func @long_steps(%x: tensor<?x5x7xf32>) -> tensor<?x3x2xf32> {
  %y = benday.slice %x starts [0, 4, 1] steps [1, -2, 3] : tensor<?x5x7xf32> -> tensor<?x3x2xf32>
  return %y : tensor<?x3x2xf32>
}

// CHECK-LABEL: @negative_unit_steps(
// CHECK-NEXT: benday.slice
// CHECK-NEXT: return
func.func @negative_unit_steps(%x: tensor<5x7xf32>) -> tensor<3x2xf32> {
  %y = benday.slice %x starts [4, 1] steps [-1, 1] : tensor<5x7xf32> -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}
