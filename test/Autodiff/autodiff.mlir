// RUN: benday-opt %s --benday-autodiff --split-input-file --verify-diagnostics | FileCheck %s

// The input's gradient comes first, and the weights' is one contraction.
// CHECK-LABEL: @layer(
// CHECK: %[[Y:.*]] = benday.relu
// CHECK: benday.less_equal %[[Y]]
// CHECK: %[[DX:.*]] = benday.matmul
// CHECK: %[[DW:.*]] = benday.reduce sum
// CHECK-NEXT: return %[[DX]], %[[DW]]
func.func @layer(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) -> (tensor<2x3xf32>, tensor<3x4xf32>) {
  %h = benday.matmul %x, %w : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %y = benday.relu %h : tensor<2x4xf32>
  %dx, %dw = benday.grad %y wrt %x, %w : tensor<2x4xf32> wrt tensor<2x3xf32>, tensor<3x4xf32>
  return %dx, %dw : tensor<2x3xf32>, tensor<3x4xf32>
}

// -----

// CHECK-LABEL: @fan_out(
// CHECK: %[[DX:.*]] = benday.add
// CHECK-NEXT: return %[[DX]]
func.func @fan_out(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = benday.mul %x, %x : tensor<3xf32>
  %dx = benday.grad %y wrt %x : tensor<3xf32> wrt tensor<3xf32>
  return %dx : tensor<3xf32>
}

// -----

// CHECK-LABEL: @detached(
// CHECK: %[[ZEROS:.*]] = benday.constant dense<0.0
// CHECK-NEXT: return %[[ZEROS]]
func.func @detached(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = benday.detach %x : tensor<3xf32>
  %dx = benday.grad %y wrt %x : tensor<3xf32> wrt tensor<3xf32>
  return %dx : tensor<3xf32>
}

// -----

func.func @no_rule(%x: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{benday.kernel has no gradient}}
  %y = benday.kernel -> tensor<3xf32> {
    %e = benday.exp %x : tensor<3xf32>
    benday.yield %e : tensor<3xf32>
  }
  %dx = benday.grad %y wrt %x : tensor<3xf32> wrt tensor<3xf32>
  return %dx : tensor<3xf32>
}

// -----

// The slope of x * sigmoid(x) follows from x alone, and meets the gradient in one product.
// CHECK-LABEL: @swish(
// CHECK: %[[SLOPE:.*]] = benday.add
// CHECK-NEXT: %[[DX:.*]] = benday.mul %{{.*}}, %[[SLOPE]]
// CHECK-NEXT: return %[[DX]]
func.func @swish(%x: tensor<3xf32>, %w: tensor<3xf32>) -> tensor<3xf32> {
  %gate = benday.sigmoid %x : tensor<3xf32>
  %y = benday.mul %x, %gate : tensor<3xf32>
  %z = benday.mul %y, %w : tensor<3xf32>
  %dx = benday.grad %z wrt %x : tensor<3xf32> wrt tensor<3xf32>
  return %dx : tensor<3xf32>
}
