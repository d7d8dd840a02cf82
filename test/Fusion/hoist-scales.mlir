// RUN: benday-opt %s --benday-hoist-scales --benday-prune | FileCheck %s

!x = tensor<2x64xf32>
!w = tensor<64x8xf32>
!y = tensor<2x8xf32>

// CHECK-LABEL: @product_of_bytes(
// CHECK: %[[SUMS:.*]] = benday.matmul {{.*}} -> tensor<2x8xi32>
// CHECK: %[[REAL:.*]] = benday.cast %[[SUMS]]
// CHECK: benday.mul %[[REAL]]
func.func @product_of_bytes(%q: tensor<2x64xui8>, %p: tensor<64x8xi8>, %columns: tensor<8xf32>) -> !y {
  %s = benday.constant dense<0.5> : !x
  %z = benday.constant dense<3> : tensor<2x64xui8>
  %x = benday.dequantize %q, %s, %z : tensor<2x64xui8> -> !x
  %t = benday.broadcast %columns : tensor<8xf32> -> !w
  %none = benday.constant dense<0> : tensor<64x8xi8>
  %w = benday.dequantize %p, %t, %none : tensor<64x8xi8> -> !w
  %y = benday.matmul %x, %w : (!x, !w) -> !y
  return %y : !y
}

// A scale for each term cannot leave the sum.
// CHECK-LABEL: @negative_scale_along_the_sum(
// CHECK: %[[Y:.*]] = benday.matmul {{.*}} -> tensor<2x8xf32>
// CHECK-NEXT: return %[[Y]]
func.func @negative_scale_along_the_sum(%x: !x, %p: tensor<64x8xi8>, %rows: tensor<64x1xf32>) -> !y {
  %t = benday.broadcast %rows : tensor<64x1xf32> -> !w
  %none = benday.constant dense<0> : tensor<64x8xi8>
  %w = benday.dequantize %p, %t, %none : tensor<64x8xi8> -> !w
  %y = benday.matmul %x, %w : (!x, !w) -> !y
  return %y : !y
}

// CHECK-LABEL: @only_the_weights(
// CHECK: %[[UNIT:.*]] = benday.constant dense<1.0
// CHECK: %[[ONE:.*]] = benday.broadcast %[[UNIT]]
// CHECK: %[[W:.*]] = benday.dequantize %arg1, %[[ONE]]
// CHECK: %[[SUMS:.*]] = benday.matmul %arg0, %[[W]]
// CHECK: benday.mul %[[SUMS]]
func.func @only_the_weights(%x: !x, %p: tensor<64x8xi8>, %columns: tensor<8xf32>) -> !y {
  %t = benday.broadcast %columns : tensor<8xf32> -> !w
  %none = benday.constant dense<0> : tensor<64x8xi8>
  %w = benday.dequantize %p, %t, %none : tensor<64x8xi8> -> !w
  %y = benday.matmul %x, %w : (!x, !w) -> !y
  return %y : !y
}

// So many products of bytes may not fit 32 bits.
// CHECK-LABEL: @negative_long_sum(
// CHECK: benday.matmul {{.*}} -> tensor<1x1xf32>
func.func @negative_long_sum(%q: tensor<1x40000xi8>) -> tensor<1x1xf32> {
  %s = benday.constant dense<0.5> : tensor<1x40000xf32>
  %z = benday.constant dense<3> : tensor<1x40000xi8>
  %x = benday.dequantize %q, %s, %z : tensor<1x40000xi8> -> tensor<1x40000xf32>
  %t = benday.transpose %x [1, 0] : tensor<1x40000xf32> -> tensor<40000x1xf32>
  %y = benday.matmul %x, %t : (tensor<1x40000xf32>, tensor<40000x1xf32>) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

// Each block of 32 is 16 bytes, and each half of a byte has a sum.
// CHECK-LABEL: @blocks_of_four_bits(
// CHECK: benday.or {{.*}} : tensor<1x8x2x16xui8>
// CHECK-COUNT-2: benday.reduce sum {{.*}} : tensor<2x8x2x16xf32>
func.func @blocks_of_four_bits(%x: !x, %p: tensor<2x32x8xi4>, %blocks: tensor<2x1x8xf32>) -> !y {
  %t = benday.broadcast %blocks : tensor<2x1x8xf32> -> tensor<2x32x8xf32>
  %none = benday.constant dense<0> : tensor<2x32x8xi4>
  %split = benday.dequantize %p, %t, %none : tensor<2x32x8xi4> -> tensor<2x32x8xf32>
  %w = benday.reshape %split : tensor<2x32x8xf32> -> !w
  %y = benday.matmul %x, %w : (!x, !w) -> !y
  return %y : !y
}

// CHECK-LABEL: @convolution(
// CHECK: benday.conv {{.*}} -> tensor<1x1x7xi32>
func.func @convolution(%q: tensor<1x4x8xi8>, %p: tensor<1x4x2xi8>) -> tensor<1x1x7xf32> {
  %s = benday.constant dense<0.5> : tensor<1x4x8xf32>
  %z = benday.constant dense<3> : tensor<1x4x8xi8>
  %x = benday.dequantize %q, %s, %z : tensor<1x4x8xi8> -> tensor<1x4x8xf32>
  %t = benday.constant dense<0.1> : tensor<1x4x2xf32>
  %none = benday.constant dense<0> : tensor<1x4x2xi8>
  %w = benday.dequantize %p, %t, %none : tensor<1x4x2xi8> -> tensor<1x4x2xf32>
  %y = benday.conv %x, %w strides [1] dilations [1] low [0] high [0] groups 1
      : (tensor<1x4x8xf32>, tensor<1x4x2xf32>) -> tensor<1x1x7xf32>
  return %y : tensor<1x1x7xf32>
}

// The zero point counts once for each term.
// CHECK-LABEL: @pool(
// CHECK-DAG: %[[ZEROS:.*]] = benday.constant dense<12> : tensor<2x16xi32>
// CHECK-DAG: %[[SUMS:.*]] = benday.reduce sum {{.*}} -> tensor<2x16xi32>
// CHECK: benday.dequantize %[[SUMS]], %{{.*}}, %[[ZEROS]]
func.func @pool(%q: tensor<2x64xi8>) -> tensor<2x16xf32> {
  %s = benday.constant dense<0.5> : !x
  %z = benday.constant dense<3> : tensor<2x64xi8>
  %x = benday.dequantize %q, %s, %z : tensor<2x64xi8> -> !x
  %y = benday.pool sum %x [4] strides [4] dilations [1] : !x -> tensor<2x16xf32>
  return %y : tensor<2x16xf32>
}
