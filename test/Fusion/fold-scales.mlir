// RUN: benday-opt %s --benday-fold-scales --benday-prune | FileCheck %s

!real = tensor<8xf32>
!bytes = tensor<8xi8>

// With this zero point, the lowest byte is zero, and so saturation is the ReLU.
// CHECK-LABEL: @requantise(
// CHECK: %[[REAL:.*]] = benday.cast %arg0
// CHECK: %[[FACTOR:.*]] = benday.constant dense<2.5{{0*}}e-01>
// CHECK: %[[STEPS:.*]] = benday.mul %[[REAL]], %[[FACTOR]]
// CHECK: %[[ONE:.*]] = benday.constant dense<1.0
// CHECK: benday.quantize %[[STEPS]], %[[ONE]]
func.func @requantise(%sums: tensor<8xi32>) -> !bytes {
  %real = benday.cast %sums : tensor<8xi32> -> !real
  %s = benday.constant dense<0.5> : !real
  %x = benday.mul %real, %s : !real
  %positive = benday.relu %x : !real
  %t = benday.constant dense<2.0> : !real
  %z = benday.constant dense<-128> : !bytes
  %y = benday.quantize %positive, %t, %z : !real -> !bytes
  return %y : !bytes
}

// CHECK-LABEL: @negative_limit_within_the_range(
// CHECK: %[[LIMITED:.*]] = benday.select
// CHECK: benday.quantize %[[LIMITED]]
func.func @negative_limit_within_the_range(%sums: tensor<8xi32>) -> !bytes {
  %real = benday.cast %sums : tensor<8xi32> -> !real
  %s = benday.constant dense<0.5> : !real
  %x = benday.mul %real, %s : !real
  %positive = benday.relu %x : !real
  %t = benday.constant dense<2.0> : !real
  %z = benday.constant dense<-100> : !bytes
  %y = benday.quantize %positive, %t, %z : !real -> !bytes
  return %y : !bytes
}

// CHECK-LABEL: @residual_sum(
// CHECK-DAG: benday.constant dense<2.5{{0*}}e-01>
// CHECK-DAG: benday.constant dense<1.5
// CHECK: benday.add
func.func @residual_sum(%p: !bytes, %q: !bytes) -> !bytes {
  %z = benday.constant dense<5> : !bytes
  %s = benday.constant dense<0.5> : !real
  %a = benday.dequantize %p, %s, %z : !bytes -> !real
  %r = benday.constant dense<3.0> : !real
  %b = benday.dequantize %q, %r, %z : !bytes -> !real
  %sum = benday.add %a, %b : !real
  %t = benday.constant dense<2.0> : !real
  %y = benday.quantize %sum, %t, %z : !real -> !bytes
  return %y : !bytes
}

// A float of the caller's is rounded exactly as ONNX says.
// CHECK-LABEL: @negative_input(
// CHECK: %[[SCALE:.*]] = benday.constant dense<3.0
// CHECK: benday.quantize %arg0, %[[SCALE]]
func.func @negative_input(%x: !real) -> !bytes {
  %t = benday.constant dense<3.0> : !real
  %z = benday.constant dense<0> : !bytes
  %y = benday.quantize %x, %t, %z : !real -> !bytes
  return %y : !bytes
}
