// RUN: benday-opt %s --benday-post-n-repl | FileCheck %s --check-prefix=POST
// RUN: benday-opt %s --benday-op-to-identity | FileCheck %s --check-prefix=IDENTITY

// Unlike PreUniRepl, it does not matter that the input is an argument with other readers.
// POST-LABEL: @idle_sum_and_pad(
// POST-NOT: benday.{{sum|pad}}
// POST: return %arg0, %arg0
func.func @idle_sum_and_pad(%x: tensor<4xf32>, %v: tensor<f32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = benday.sum %x : tensor<4xf32>
  %b = benday.pad %x, %v low [0] high [0] between [0] : tensor<4xf32>, tensor<f32> -> tensor<4xf32>
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}

// POST-LABEL: @negative_sum_and_pad_that_add(
// POST-NEXT: benday.sum
// POST-NEXT: benday.pad
func.func @negative_sum_and_pad_that_add(%x: tensor<4xf32>, %v: tensor<f32>) -> tensor<5xf32> {
  %a = benday.sum %x, %x : tensor<4xf32>
  %b = benday.pad %a, %v low [1] high [0] between [0] : tensor<4xf32>, tensor<f32> -> tensor<5xf32>
  return %b : tensor<5xf32>
}

// IDENTITY-LABEL: @nothing_changes(
// IDENTITY: return %arg0
func.func @nothing_changes(%x: tensor<4xf32>) -> tensor<4xf32> {
  %one = benday.constant dense<1.0> : tensor<4xf32>
  %a = benday.subsample %x [1] : tensor<4xf32> -> tensor<4xf32>
  %b = benday.slice %a starts [0] steps [1] : tensor<4xf32> -> tensor<4xf32>
  %c = benday.concat %b axis 0 : (tensor<4xf32>) -> tensor<4xf32>
  %d = benday.pool max %c [1] strides [1] dilations [1] : tensor<4xf32> -> tensor<4xf32>
  %e = benday.mul %one, %d : tensor<4xf32>
  return %e : tensor<4xf32>
}

// The types stay, yet the elements change.
// IDENTITY-LABEL: @negative_reverse_and_scale(
// IDENTITY: benday.slice
// IDENTITY-NEXT: benday.mul
func.func @negative_reverse_and_scale(%x: tensor<4xf32>) -> tensor<4xf32> {
  %two = benday.constant dense<2.0> : tensor<4xf32>
  %a = benday.slice %x starts [3] steps [-1] : tensor<4xf32> -> tensor<4xf32>
  %b = benday.mul %a, %two : tensor<4xf32>
  return %b : tensor<4xf32>
}
