// RUN: benday-opt %s --benday-fuse | FileCheck %s

// CHECK-LABEL: @around_a_reduction(
// CHECK-NEXT: benday.kernel -> tensor<2xf32> {
// CHECK-NEXT: benday.mul
// CHECK-NEXT: benday.reduce
// CHECK-NEXT: benday.erf
// CHECK-NEXT: benday.mul
// CHECK-NEXT: benday.yield
func.func @around_a_reduction(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2xf32> {
  %products = benday.mul %a, %b : tensor<2x3xf32>
  %sum = benday.reduce sum %products [1] : tensor<2x3xf32> -> tensor<2xf32>
  %gate = benday.erf %sum : tensor<2xf32>
  %y = benday.mul %sum, %gate : tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @value_within_is_also_an_output(
// CHECK-NEXT: %[[BOTH:.*]]:2 = benday.kernel
// CHECK: return %[[BOTH]]#0, %[[BOTH]]#1
func.func @value_within_is_also_an_output(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = benday.exp %x : tensor<4xf32>
  %b = benday.neg %a : tensor<4xf32>
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}

// Each element needs another's value, so the first op must be finished everywhere.
// CHECK-LABEL: @negative_through_a_view(
// CHECK-COUNT-2: benday.kernel
func.func @negative_through_a_view(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %a = benday.exp %x : tensor<2x2xf32>
  %turned = benday.transpose %a [1, 0] : tensor<2x2xf32> -> tensor<2x2xf32>
  %y = benday.add %a, %turned : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @gates_over_one_state(
// CHECK-NEXT: benday.kernel
// CHECK-COUNT-2: benday.reduce
// CHECK-NOT: benday.kernel
func.func @gates_over_one_state(%h: tensor<4x4xf32>, %r0: tensor<4x4xf32>, %r1: tensor<4x4xf32>) -> tensor<4xf32> {
  %p0 = benday.mul %h, %r0 : tensor<4x4xf32>
  %g0 = benday.reduce sum %p0 [1] : tensor<4x4xf32> -> tensor<4xf32>
  %p1 = benday.mul %h, %r1 : tensor<4x4xf32>
  %g1 = benday.reduce sum %p1 [1] : tensor<4x4xf32> -> tensor<4xf32>
  %y = benday.mul %g0, %g1 : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @negative_reductions_along_other_axes(
// CHECK-COUNT-2: benday.kernel
func.func @negative_reductions_along_other_axes(%x: tensor<4x4xf32>) -> tensor<4xf32> {
  %rows = benday.reduce sum %x [1] : tensor<4x4xf32> -> tensor<4xf32>
  %columns = benday.reduce sum %x [0] : tensor<4x4xf32> -> tensor<4xf32>
  %y = benday.mul %rows, %columns : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @constant_work_stays_apart(
// CHECK: benday.kernel
// CHECK-NEXT: benday.sqrt
// CHECK-NEXT: benday.yield
// CHECK: benday.kernel
// CHECK-NEXT: benday.mul
func.func @constant_work_stays_apart(%x: tensor<100xf32>) -> tensor<100xf32> {
  %variance = benday.weight "variance" : tensor<100xf32>
  %deviation = benday.sqrt %variance : tensor<100xf32>
  %y = benday.mul %x, %deviation : tensor<100xf32>
  return %y : tensor<100xf32>
}

// The weights are converted as they are read, though that follows from constants alone.
// CHECK-LABEL: @narrow_weights(
// CHECK: benday.broadcast {{.*}} -> tensor<7x90xf16>
// CHECK-NEXT: benday.kernel
// CHECK-NEXT: benday.cast
// CHECK-NEXT: benday.mul
// CHECK-NEXT: benday.reduce
func.func @narrow_weights(%x: tensor<7x90xf32>) -> tensor<7xf32> {
  %w = benday.weight "w" : tensor<90xf16>
  %wide = benday.cast %w : tensor<90xf16> -> tensor<90xf32>
  %rows = benday.broadcast %wide : tensor<90xf32> -> tensor<7x90xf32>
  %products = benday.mul %x, %rows : tensor<7x90xf32>
  %y = benday.reduce sum %products [1] : tensor<7x90xf32> -> tensor<7xf32>
  return %y : tensor<7xf32>
}

// CHECK-LABEL: @negative_few_narrow_weights_for_many_rows(
// CHECK: benday.cast {{.*}} -> tensor<90xf32>
// CHECK: benday.broadcast {{.*}} -> tensor<8x90xf32>
func.func @negative_few_narrow_weights_for_many_rows(%x: tensor<8x90xf32>) -> tensor<8xf32> {
  %w = benday.weight "w" : tensor<90xf16>
  %wide = benday.cast %w : tensor<90xf16> -> tensor<90xf32>
  %rows = benday.broadcast %wide : tensor<90xf32> -> tensor<8x90xf32>
  %products = benday.mul %x, %rows : tensor<8x90xf32>
  %y = benday.reduce sum %products [1] : tensor<8x90xf32> -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @many_quantised_weights_for_many_rows(
// CHECK: benday.broadcast {{.*}} -> tensor<8x40000xi8>
// CHECK: benday.kernel
// CHECK-NEXT: benday.dequantize
// CHECK-NEXT: benday.mul
func.func @many_quantised_weights_for_many_rows(%x: tensor<8x40000xf32>) -> tensor<8xf32> {
  %w = benday.weight "w" : tensor<40000xi8>
  %s = benday.constant dense<0.5> : tensor<40000xf32>
  %z = benday.constant dense<3> : tensor<40000xi8>
  %wide = benday.dequantize %w, %s, %z : tensor<40000xi8> -> tensor<40000xf32>
  %rows = benday.broadcast %wide : tensor<40000xf32> -> tensor<8x40000xf32>
  %products = benday.mul %x, %rows : tensor<8x40000xf32>
  %y = benday.reduce sum %products [1] : tensor<8x40000xf32> -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @narrow_table(
// CHECK: benday.transpose {{.*}} -> tensor<100x90xf16>
// CHECK-NEXT: benday.kernel
// CHECK-NEXT: benday.cast
// CHECK-NEXT: benday.add
func.func @narrow_table(%x: tensor<100x90xf32>) -> tensor<100x90xf32> {
  %w = benday.weight "w" : tensor<90x100xf16>
  %wide = benday.cast %w : tensor<90x100xf16> -> tensor<90x100xf32>
  %table = benday.transpose %wide [1, 0] : tensor<90x100xf32> -> tensor<100x90xf32>
  %y = benday.add %x, %table : tensor<100x90xf32>
  return %y : tensor<100x90xf32>
}

// CHECK-LABEL: @negative_narrow_bias(
// CHECK: benday.cast {{.*}} -> tensor<90xf32>
func.func @negative_narrow_bias(%x: tensor<100x90xf32>) -> tensor<100x90xf32> {
  %w = benday.weight "w" : tensor<90xf16>
  %wide = benday.cast %w : tensor<90xf16> -> tensor<90xf32>
  %bias = benday.broadcast %wide : tensor<90xf32> -> tensor<100x90xf32>
  %y = benday.add %x, %bias : tensor<100x90xf32>
  return %y : tensor<100x90xf32>
}

// Both kernels read the bytes, and no float is stored between them.
// CHECK-LABEL: @dequantised_for_each_reader(
// CHECK: benday.kernel -> tensor<f32>
// CHECK-NEXT: benday.dequantize
// CHECK: benday.kernel -> tensor<8xf32>
// CHECK-NEXT: benday.dequantize
func.func @dequantised_for_each_reader(%q: tensor<8xi8>, %s: tensor<8xf32>, %z: tensor<8xi8>) -> tensor<8xf32> {
  %x = benday.dequantize %q, %s, %z : tensor<8xi8> -> tensor<8xf32>
  %most = benday.reduce max %x [0] : tensor<8xf32> -> tensor<f32>
  %all = benday.broadcast %most : tensor<f32> -> tensor<8xf32>
  %y = benday.sub %x, %all : tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @slices_side_by_side(
// CHECK: %{{.*}}:2 = benday.kernel
func.func @slices_side_by_side(%x: tensor<8xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %low = benday.slice %x starts [0] steps [1] : tensor<8xf32> -> tensor<4xf32>
  %high = benday.slice %x starts [4] steps [1] : tensor<8xf32> -> tensor<4xf32>
  %a = benday.exp %low : tensor<4xf32> loc("one node")
  %b = benday.neg %high : tensor<4xf32> loc("another")
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @negative_slices_of_two_tensors(
// CHECK-COUNT-2: benday.kernel
func.func @negative_slices_of_two_tensors(%x: tensor<8xf32>, %z: tensor<8xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %low = benday.slice %x starts [0] steps [1] : tensor<8xf32> -> tensor<4xf32>
  %high = benday.slice %z starts [4] steps [1] : tensor<8xf32> -> tensor<4xf32>
  %a = benday.exp %low : tensor<4xf32> loc("one node")
  %b = benday.neg %high : tensor<4xf32> loc("one node")
  return %a, %b : tensor<4xf32>, tensor<4xf32>
}

// The first sum is stored as bytes, and not as the floats that its later reader would take.
// CHECK-LABEL: @a_sum_ends_in_its_bytes(
// CHECK: benday.kernel -> tensor<4xi8> {
// CHECK: benday.reduce
// CHECK: benday.quantize
// CHECK: benday.kernel
// CHECK: benday.dequantize
func.func @a_sum_ends_in_its_bytes(%a: tensor<4x3xf32>, %b: tensor<4x5xf32>) -> tensor<4xf32> {
  %s = benday.constant dense<0.5> : tensor<4xf32>
  %z = benday.constant dense<0> : tensor<4xi8>
  %first = benday.reduce sum %a [1] : tensor<4x3xf32> -> tensor<4xf32>
  %q = benday.quantize %first, %s, %z : tensor<4xf32> -> tensor<4xi8>
  %second = benday.reduce sum %b [1] : tensor<4x5xf32> -> tensor<4xf32>
  %again = benday.dequantize %q, %s, %z : tensor<4xi8> -> tensor<4xf32>
  %y = benday.add %again, %second : tensor<4xf32>
  return %y : tensor<4xf32>
}

// What only a later kernel reads stays behind, if it makes one tensor of two that would be stored.
// CHECK-LABEL: @slope_stays_behind(
// CHECK: benday.kernel -> tensor<8xf32>, tensor<8xf32> {
// CHECK: benday.sub
// CHECK: benday.yield
// CHECK: benday.reduce
func.func @slope_stays_behind(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = benday.exp %x : tensor<8xf32>
  %b = benday.tanh %a : tensor<8xf32>
  %y = benday.add %a, %b : tensor<8xf32>
  %turned = benday.reshape %y : tensor<8xf32> -> tensor<2x4xf32>
  %sum = benday.reduce sum %turned [0, 1] : tensor<2x4xf32> -> tensor<f32>
  %dy = benday.broadcast %sum : tensor<f32> -> tensor<8xf32>
  %slope = benday.sub %a, %b : tensor<8xf32>
  %dx = benday.mul %dy, %slope : tensor<8xf32>
  return %dx : tensor<8xf32>
}
