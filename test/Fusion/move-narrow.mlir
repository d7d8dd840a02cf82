// RUN: benday-opt %s --benday-move-narrow --benday-prune | FileCheck %s

!bytes = tensor<4x6xi8>
!real = tensor<4x6xf32>

// The pair around a view goes, and only the bytes move.
// CHECK-LABEL: @pair_around_a_transposition(
// CHECK-NEXT: benday.transpose {{.*}} -> tensor<6x4xi8>
// CHECK-NEXT: return
func.func @pair_around_a_transposition(%q: !bytes) -> tensor<6x4xi8> {
  %s = benday.constant dense<0.5> : !real
  %z = benday.constant dense<3> : !bytes
  %x = benday.dequantize %q, %s, %z : !bytes -> !real
  %t = benday.transpose %x [1, 0] : !real -> tensor<6x4xf32>
  %s2 = benday.constant dense<0.5> : tensor<6x4xf32>
  %z2 = benday.constant dense<3> : tensor<6x4xi8>
  %y = benday.quantize %t, %s2, %z2 : tensor<6x4xf32> -> tensor<6x4xi8>
  return %y : tensor<6x4xi8>
}

// CHECK-LABEL: @negative_pair_of_two_scales(
// CHECK: benday.dequantize
// CHECK-NEXT: benday.quantize
func.func @negative_pair_of_two_scales(%q: !bytes) -> !bytes {
  %s = benday.constant dense<0.5> : !real
  %other = benday.constant dense<0.25> : !real
  %z = benday.constant dense<3> : !bytes
  %x = benday.dequantize %q, %s, %z : !bytes -> !real
  %y = benday.quantize %x, %other, %z : !real -> !bytes
  return %y : !bytes
}

// A real zero is the zero point.
// CHECK-LABEL: @padding(
// CHECK: %[[ZERO:.*]] = benday.constant dense<3> : tensor<i8>
// CHECK: benday.pad %arg0, %[[ZERO]]
// CHECK: benday.dequantize {{.*}} -> tensor<4x8xf32>
func.func @padding(%q: !bytes) -> tensor<4x8xf32> {
  %s = benday.constant dense<0.5> : !real
  %z = benday.constant dense<3> : !bytes
  %x = benday.dequantize %q, %s, %z : !bytes -> !real
  %zero = benday.constant dense<0.0> : tensor<f32>
  %y = benday.pad %x, %zero low [0, 1] high [0, 1] between [0, 0] : !real, tensor<f32> -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @negative_padding_between_two_steps(
// CHECK: benday.pad {{.*}} -> tensor<4x8xf32>
func.func @negative_padding_between_two_steps(%q: !bytes) -> tensor<4x8xf32> {
  %s = benday.constant dense<0.5> : !real
  %z = benday.constant dense<3> : !bytes
  %x = benday.dequantize %q, %s, %z : !bytes -> !real
  %some = benday.constant dense<0.1> : tensor<f32>
  %y = benday.pad %x, %some low [0, 1] high [0, 1] between [0, 0] : !real, tensor<f32> -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @max_pool(
// CHECK: benday.pool max %arg0 {{.*}} -> tensor<4x3xi8>
// CHECK: benday.dequantize
func.func @max_pool(%q: !bytes) -> tensor<4x3xf32> {
  %s = benday.constant dense<0.5> : !real
  %z = benday.constant dense<3> : !bytes
  %x = benday.dequantize %q, %s, %z : !bytes -> !real
  %y = benday.pool max %x [2] strides [2] dilations [1] : !real -> tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}

// The largest byte would be the smallest number.
// CHECK-LABEL: @negative_max_pool_of_a_negative_scale(
// CHECK: benday.pool max {{.*}} -> tensor<4x3xf32>
func.func @negative_max_pool_of_a_negative_scale(%q: !bytes) -> tensor<4x3xf32> {
  %s = benday.constant dense<-0.5> : !real
  %z = benday.constant dense<3> : !bytes
  %x = benday.dequantize %q, %s, %z : !bytes -> !real
  %y = benday.pool max %x [2] strides [2] dilations [1] : !real -> tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}

// Only the rows that are looked up are decoded.
// CHECK-LABEL: @embedding(
// CHECK: benday.gather {{.*}} -> tensor<2x6xi8>
// CHECK: benday.dequantize {{.*}} -> tensor<2x6xf32>
func.func @embedding(%rows: tensor<2x6xi64>) -> tensor<2x6xf32> {
  %q = benday.weight "table" : !bytes
  %s = benday.constant dense<0.5> : !real
  %z = benday.constant dense<0> : !bytes
  %table = benday.dequantize %q, %s, %z : !bytes -> !real
  %y = benday.gather %table[%rows] axis 0 : (!real, tensor<2x6xi64>) -> tensor<2x6xf32>
  return %y : tensor<2x6xf32>
}

// CHECK-LABEL: @concatenation(
// CHECK: %[[PART:.*]] = benday.quantize %arg1
// CHECK: benday.concat %arg0, %[[PART]]
func.func @concatenation(%q: !bytes, %other: !real) -> tensor<8x6xi8> {
  %s = benday.constant dense<0.5> : !real
  %z = benday.constant dense<3> : !bytes
  %x = benday.dequantize %q, %s, %z : !bytes -> !real
  %both = benday.concat %x, %other axis 0 : (!real, !real) -> tensor<8x6xf32>
  %s2 = benday.constant dense<0.5> : tensor<8x6xf32>
  %z2 = benday.constant dense<3> : tensor<8x6xi8>
  %y = benday.quantize %both, %s2, %z2 : tensor<8x6xf32> -> tensor<8x6xi8>
  return %y : tensor<8x6xi8>
}
