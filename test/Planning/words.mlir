// RUN: benday-opt %s --split-input-file --benday-fuse --benday-place | FileCheck %s

// Bytes that lie side by side are read as words where they are.
// CHECK-LABEL: func.func @run(
// CHECK-NEXT: plan.nest [10] {
// CHECK-NEXT: plan.read %arg0 {{.*}} strides [1] -> tensor<i32>
// CHECK-NEXT: benday.neg
// CHECK-NOT: plan.nest
func.func @in_place(%x: tensor<5x8xi8>) -> tensor<5x2xi32> {
  %words = benday.words %x : tensor<5x8xi8> -> tensor<5x2xi32>
  %y = benday.neg %words : tensor<5x2xi32>
  return %y : tensor<5x2xi32>
}

// -----

// One nest joins the whole words, and one the two bytes that are left in each row.
// CHECK-LABEL: func.func @run(
// CHECK: plan.nest [5] {
// CHECK-COUNT-4: plan.read %arg0 {{.*}} strides [6] -> tensor<i8>
// CHECK: plan.nest [5] {
// CHECK-COUNT-2: plan.read %arg0 {{.*}} strides [6] -> tensor<i8>
// CHECK-NOT: plan.read
func.func @negative_rows_of_broken_words(%x: tensor<5x6xi8>) -> tensor<5x2xi32> {
  %y = benday.words %x : tensor<5x6xi8> -> tensor<5x2xi32>
  return %y : tensor<5x2xi32>
}
