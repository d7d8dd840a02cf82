// RUN: benday-opt %s --benday-set-target=target=thumbv7em-none-eabihf --benday-avoid-doubles \
// RUN:   --benday-prune | FileCheck %s
// RUN: benday-opt %s --benday-avoid-doubles | FileCheck %s --check-prefix=WIDE

// CHECK-LABEL: @for_accuracy(
// CHECK: %[[TABLE:.*]] = benday.cast {{.*}} : tensor<90xf64> -> tensor<90xf32>
// CHECK-NEXT: benday.broadcast %[[TABLE]]
// CHECK-NEXT: benday.mul %arg0
// CHECK-NEXT: %[[SUM:.*]] = benday.reduce {{.*}} -> tensor<2xf32>
// CHECK-NEXT: return %[[SUM]]
// WIDE: benday.reduce {{.*}} -> tensor<2xf64>
func.func @for_accuracy(%x: tensor<2x90xf32>) -> tensor<2xf32> {
  %wide = benday.cast lazy %x : tensor<2x90xf32> -> tensor<2x90xf64>
  %table = benday.weight "table" : tensor<90xf64>
  %rows = benday.broadcast %table : tensor<90xf64> -> tensor<2x90xf64>
  %products = benday.mul %wide, %rows : tensor<2x90xf64>
  %sum = benday.reduce sum %products [1] : tensor<2x90xf64> -> tensor<2xf64>
  %y = benday.cast %sum : tensor<2xf64> -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @negative_cast_of_the_model(
// CHECK: benday.reduce {{.*}} -> tensor<2xf64>
func.func @negative_cast_of_the_model(%x: tensor<2x90xf32>) -> tensor<2xf32> {
  %wide = benday.cast %x : tensor<2x90xf32> -> tensor<2x90xf64>
  %sum = benday.reduce sum %wide [1] : tensor<2x90xf64> -> tensor<2xf64>
  %y = benday.cast %sum : tensor<2xf64> -> tensor<2xf32>
  return %y : tensor<2xf32>
}
