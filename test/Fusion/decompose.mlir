// RUN: benday-opt %s --benday-decompose --cse | FileCheck %s

// CHECK-LABEL: @matmul(
// CHECK: %[[PRODUCTS:.*]] = benday.mul {{.*}} : tensor<2x4x3xf32>
// CHECK-NEXT: benday.reduce sum %[[PRODUCTS]] [2] {lanes = 1 : i64}
func.func @matmul(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %y = benday.matmul %a, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @factor_moves_to_the_result(
// CHECK: %[[SUM:.*]] = benday.reduce
// CHECK: benday.mul %[[SUM]], {{.*}} : tensor<2x4xf32>
func.func @factor_moves_to_the_result(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %half = benday.constant dense<0.5> : tensor<2x3xf32>
  %scaled = benday.mul %a, %half : tensor<2x3xf32>
  %y = benday.matmul %scaled, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// This factor may be all that keeps the sum finite.
// CHECK-LABEL: @negative_tiny_factor_stays(
// CHECK: benday.mul %arg0
// CHECK: benday.reduce
// CHECK-NEXT: return
func.func @negative_tiny_factor_stays(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %tiny = benday.constant dense<1.0e-30> : tensor<2x3xf32>
  %scaled = benday.mul %a, %tiny : tensor<2x3xf32>
  %y = benday.matmul %scaled, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// The result is channels-last, with vectors along the output channels.
// CHECK-LABEL: @conv(
// CHECK: benday.pad {{.*}} low [0, 0, 1] high [0, 0, 1]
// CHECK: benday.window {{.*}} [3]
// CHECK: benday.reduce sum {{.*}} [4, 5] {lanes = 3 : i64} : tensor<1x9x1x16x8x3xf32>
// CHECK: benday.transpose {{.*}} [0, 2, 1]
func.func @conv(%x: tensor<1x8x9xf32>, %w: tensor<16x8x3xf32>) -> tensor<1x16x9xf32> {
  %y = benday.conv %x, %w strides [1] dilations [1] low [1] high [1] groups 1
      : (tensor<1x8x9xf32>, tensor<16x8x3xf32>) -> tensor<1x16x9xf32>
  return %y : tensor<1x16x9xf32>
}

// CHECK-LABEL: @depthwise_conv(
// CHECK-NOT: benday.pad
// CHECK: benday.reduce sum {{.*}} {lanes = 2 : i64} : tensor<1x7x8x1x1x3xf32>
func.func @depthwise_conv(%x: tensor<1x8x9xf32>, %w: tensor<8x1x3xf32>) -> tensor<1x8x7xf32> {
  %y = benday.conv %x, %w strides [1] dilations [1] low [0] high [0] groups 8
      : (tensor<1x8x9xf32>, tensor<8x1x3xf32>) -> tensor<1x8x7xf32>
  return %y : tensor<1x8x7xf32>
}

// CHECK-LABEL: @sum_over_a_batch_of_products(
// CHECK: benday.reduce sum {{.*}} [0, 3]
// CHECK-NEXT: return
func.func @sum_over_a_batch_of_products(%a: tensor<5x2x3xf32>, %b: tensor<5x3x4xf32>) -> tensor<2x4xf32> {
  %each = benday.matmul %a, %b : (tensor<5x2x3xf32>, tensor<5x3x4xf32>) -> tensor<5x2x4xf32>
  %y = benday.reduce sum %each [0] : tensor<5x2x4xf32> -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @gates(
// CHECK-COUNT-2: benday.reduce sum {{.*}} -> tensor<2x4xf32>
func.func @gates(%h: tensor<2x3xf32>, %w: tensor<3x8xf32>) -> tensor<2x4xf32> {
  %both = benday.matmul %h, %w : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  %a = benday.slice %both starts [0, 0] steps [1, 1] : tensor<2x8xf32> -> tensor<2x4xf32>
  %b = benday.slice %both starts [0, 4] steps [1, 1] : tensor<2x8xf32> -> tensor<2x4xf32>
  %y = benday.mul %a, %b : tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @negative_overlapping_slices(
// CHECK: benday.reduce sum {{.*}} -> tensor<2x8xf32>
func.func @negative_overlapping_slices(%h: tensor<2x3xf32>, %w: tensor<3x8xf32>) -> tensor<2x7xf32> {
  %both = benday.matmul %h, %w : (tensor<2x3xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
  %a = benday.slice %both starts [0, 0] steps [1, 1] : tensor<2x8xf32> -> tensor<2x7xf32>
  %b = benday.slice %both starts [0, 1] steps [1, 1] : tensor<2x8xf32> -> tensor<2x7xf32>
  %y = benday.mul %a, %b : tensor<2x7xf32>
  return %y : tensor<2x7xf32>
}

// CHECK-LABEL: @scan_of_one_step(
// CHECK-NOT: benday.scan
// CHECK: benday.add
func.func @scan_of_one_step(%h: tensor<4xf32>, %xs: tensor<1x4xf32>) -> tensor<4xf32> {
  %last = benday.scan states(%h) sequences(%xs) : (tensor<4xf32>, tensor<1x4xf32>) -> tensor<4xf32> {
  ^bb0(%state: tensor<4xf32>, %x: tensor<4xf32>):
    %next = benday.add %state, %x : tensor<4xf32>
    benday.yield %next : tensor<4xf32>
  }
  return %last : tensor<4xf32>
}

// CHECK-LABEL: @negative_scan_of_two_steps(
// CHECK: benday.scan
func.func @negative_scan_of_two_steps(%h: tensor<4xf32>, %xs: tensor<2x4xf32>) -> tensor<4xf32> {
  %last = benday.scan states(%h) sequences(%xs) : (tensor<4xf32>, tensor<2x4xf32>) -> tensor<4xf32> {
  ^bb0(%state: tensor<4xf32>, %x: tensor<4xf32>):
    %next = benday.add %state, %x : tensor<4xf32>
    benday.yield %next : tensor<4xf32>
  }
  return %last : tensor<4xf32>
}

// In a step, a product over two inputs is written out, for each gate apart.
// CHECK-LABEL: @few_inputs(
// CHECK-NOT: benday.reduce
// CHECK-COUNT-2: benday.mul {{.*}} : tensor<1x4xf32>
// CHECK-NOT: benday.reduce
// CHECK: return
func.func @few_inputs(%h: tensor<1x4xf32>, %xs: tensor<9x1x2xf32>, %w: tensor<2x8xf32>) -> tensor<1x4xf32> {
  %last = benday.scan states(%h) sequences(%xs) : (tensor<1x4xf32>, tensor<9x1x2xf32>) -> tensor<1x4xf32> {
  ^bb0(%state: tensor<1x4xf32>, %x: tensor<1x2xf32>):
    %gates = benday.matmul %x, %w : (tensor<1x2xf32>, tensor<2x8xf32>) -> tensor<1x8xf32>
    %a = benday.slice %gates starts [0, 0] steps [1, 1] : tensor<1x8xf32> -> tensor<1x4xf32>
    %b = benday.slice %gates starts [0, 4] steps [1, 1] : tensor<1x8xf32> -> tensor<1x4xf32>
    %both = benday.max %a, %b : tensor<1x4xf32>
    %next = benday.add %state, %both : tensor<1x4xf32>
    benday.yield %next : tensor<1x4xf32>
  }
  return %last : tensor<1x4xf32>
}

// CHECK-LABEL: @narrow_stays_narrow(
// CHECK-NOT: f32
// CHECK: return
func.func @narrow_stays_narrow(%x: tensor<1x16xf16>, %w: tensor<16x32xf16>) -> tensor<1x32xf16> {
  %y = benday.matmul %x, %w : (tensor<1x16xf16>, tensor<16x32xf16>) -> tensor<1x32xf16>
  return %y : tensor<1x32xf16>
}

// CHECK-LABEL: @very_long_sum(
// CHECK: benday.reduce sum {{.*}} tensor<20000x3xf64>
func.func @very_long_sum(%x: tensor<20000x3xf32>) -> tensor<3xf32> {
  %y = benday.reduce sum %x [0] : tensor<20000x3xf32> -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @few_channels_have_steps_in_the_lanes(
// CHECK: benday.reduce sum {{.*}} [4, 5] {lanes = 3 : i64} : tensor<1x1x3x62x3x3xf32>
func.func @few_channels_have_steps_in_the_lanes(%x: tensor<1x3x64xf32>, %w: tensor<3x3x3xf32>) -> tensor<1x3x62xf32> {
  %y = benday.conv %x, %w strides [1] dilations [1] low [0] high [0] groups 1
      : (tensor<1x3x64xf32>, tensor<3x3x3xf32>) -> tensor<1x3x62xf32>
  return %y : tensor<1x3x62xf32>
}

// CHECK-LABEL: @one_term_is_no_sum(
// CHECK-NOT: benday.reduce
// CHECK: return
func.func @one_term_is_no_sum(%x: tensor<1x1x64xf32>, %w: tensor<8x1x1xf32>) -> tensor<1x8x64xf32> {
  %y = benday.conv %x, %w strides [1] dilations [1] low [0] high [0] groups 1
      : (tensor<1x1x64xf32>, tensor<8x1x1xf32>) -> tensor<1x8x64xf32>
  return %y : tensor<1x8x64xf32>
}

// CHECK-LABEL: @pool_by_axes(
// CHECK: benday.reduce max {{.*}} : tensor<20x24x5x1xf32> -> tensor<20x24xf32>
// CHECK: benday.reduce max {{.*}} : tensor<20x20x1x5xf32> -> tensor<20x20xf32>
func.func @pool_by_axes(%x: tensor<24x24xf32>) -> tensor<20x20xf32> {
  %y = benday.pool max %x [5, 5] strides [1, 1] dilations [1, 1] : tensor<24x24xf32> -> tensor<20x20xf32>
  return %y : tensor<20x20xf32>
}

// CHECK-LABEL: @negative_windows_that_overlap_little(
// CHECK: benday.reduce max {{.*}} : tensor<7x7x5x5xf32> -> tensor<7x7xf32>
func.func @negative_windows_that_overlap_little(%x: tensor<24x24xf32>) -> tensor<7x7xf32> {
  %y = benday.pool max %x [5, 5] strides [3, 3] dilations [1, 1] : tensor<24x24xf32> -> tensor<7x7xf32>
  return %y : tensor<7x7xf32>
}

// Keys that two heads share are read where they lie, and not merged into a copy.
// CHECK-LABEL: @shared_keys(
// CHECK: benday.reduce sum {{.*}} : tensor<3x2x1x9x8xf32> -> tensor<3x2x1x9xf32>
func.func @shared_keys(%q: tensor<6x1x8xf32>, %k: tensor<3x1x9x8xf32>) -> tensor<6x1x9xf32> {
  %twice = benday.broadcast %k : tensor<3x1x9x8xf32> -> tensor<3x2x9x8xf32>
  %heads = benday.reshape %twice : tensor<3x2x9x8xf32> -> tensor<6x9x8xf32>
  %keys = benday.transpose %heads [0, 2, 1] : tensor<6x9x8xf32> -> tensor<6x8x9xf32>
  %y = benday.matmul %q, %keys : (tensor<6x1x8xf32>, tensor<6x8x9xf32>) -> tensor<6x1x9xf32>
  return %y : tensor<6x1x9xf32>
}
