// RUN: benday-opt %s --split-input-file --verify-diagnostics --benday-take-bytes=inputs=image \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @floats(
// CHECK-SAME: %[[IMAGE:.*]]: tensor<8x8xui8>
// CHECK: %[[FLOATS:.*]] = benday.cast %[[IMAGE]] {{.*}} tensor<8x8xf32>
// CHECK: benday.exp %[[FLOATS]]
func.func @floats(%image: tensor<8x8xf32> {benday.name = "image"}) -> tensor<8x8xf32> {
  %y = benday.exp %image : tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// -----

// CHECK-LABEL: func.func @negative_bytes_already(
// CHECK-NEXT: return
func.func @negative_bytes_already(%image: tensor<8xui8> {benday.name = "image"}) -> tensor<8xui8> {
  return %image : tensor<8xui8>
}

// -----

// expected-error @+1 {{there is no input "image" to take as uint8; a call passes "x"}}
func.func @unknown(%x: tensor<8xf32> {benday.name = "x"}) {
  return
}
