// RUN: benday-opt %s --benday-set-target='target=x86_64-linux-gnu cpu=cascadelake' \
// RUN:   --benday-dot-products --cse --benday-prune | FileCheck %s --check-prefixes=CHECK,VNNI
// RUN: benday-opt %s --benday-set-target='target=x86_64-linux-gnu cpu=x86-64-v3' \
// RUN:   --benday-dot-products --cse --benday-prune | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: benday-opt %s --benday-set-target='target=aarch64-linux-gnu cpu=cortex-a76' \
// RUN:   --benday-dot-products --cse --benday-prune | FileCheck %s --check-prefixes=CHECK,SDOT

// VNNI needs unsigned activations, which gives them a zero point of 128 to correct for.
// CHECK-LABEL: @signed_bytes(
// VNNI: benday.words {{.*}} : tensor<2x64xui8> -> tensor<2x16xi32>
// VNNI: benday.dot 4 unsigned
// VNNI: benday.sub
// AVX2: benday.words {{.*}} : tensor<2x64xi16> -> tensor<2x32xi32>
// AVX2: benday.words {{.*}} : tensor<8x64xi8> -> tensor<8x32xi16>
// AVX2: benday.dot 2
// SDOT: benday.words %arg0
// SDOT: benday.dot 4 %
// SDOT-NEXT: benday.reduce sum
// SDOT-NEXT: return
func.func @signed_bytes(%q: tensor<2x64xi8>) -> tensor<2x8xi32> {
  %p = benday.weight "w" : tensor<64x8xi8>
  %x = benday.cast %q : tensor<2x64xi8> -> tensor<2x64xi32>
  %w = benday.cast %p : tensor<64x8xi8> -> tensor<64x8xi32>
  %y = benday.matmul %x, %w : (tensor<2x64xi32>, tensor<64x8xi32>) -> tensor<2x8xi32>
  return %y : tensor<2x8xi32>
}

// CHECK-LABEL: @negative_shorts(
// CHECK: benday.matmul
func.func @negative_shorts(%q: tensor<2x64xi16>) -> tensor<2x8xi32> {
  %p = benday.weight "w" : tensor<64x8xi8>
  %x = benday.cast %q : tensor<2x64xi16> -> tensor<2x64xi32>
  %w = benday.cast %p : tensor<64x8xi8> -> tensor<64x8xi32>
  %y = benday.matmul %x, %w : (tensor<2x64xi32>, tensor<64x8xi32>) -> tensor<2x8xi32>
  return %y : tensor<2x8xi32>
}

// The layer before makes unsigned bytes at once, and the other reader takes those too.
// CHECK-LABEL: @one_type_for_all_readers(
// VNNI-NOT: -> tensor<2x64xi8>
// VNNI: %[[Q:.*]] = benday.quantize {{.*}} -> tensor<2x64xui8>
// VNNI-NOT: benday.quantize
// VNNI: benday.dequantize %[[Q]]
func.func @one_type_for_all_readers(%real: tensor<2x64xf32>) -> (tensor<2x8xi32>, tensor<2x64xf32>) {
  %s = benday.constant dense<0.5> : tensor<2x64xf32>
  %z = benday.constant dense<0> : tensor<2x64xi8>
  %q = benday.quantize %real, %s, %z : tensor<2x64xf32> -> tensor<2x64xi8>
  %p = benday.weight "w" : tensor<64x8xi8>
  %x = benday.cast %q : tensor<2x64xi8> -> tensor<2x64xi32>
  %w = benday.cast %p : tensor<64x8xi8> -> tensor<64x8xi32>
  %y = benday.matmul %x, %w : (tensor<2x64xi32>, tensor<64x8xi32>) -> tensor<2x8xi32>
  %again = benday.dequantize %q, %s, %z : tensor<2x64xi8> -> tensor<2x64xf32>
  return %y, %again : tensor<2x8xi32>, tensor<2x64xf32>
}

// One channel would leave most of a word empty, so the four taps fill it.
// CHECK-LABEL: @taps_as_channels(
// VNNI: benday.words {{.*}} : tensor<1x27x1x4xui8> -> tensor<1x27x1x1xi32>
func.func @taps_as_channels(%q: tensor<1x1x30xui8>) -> tensor<1x32x27xi32> {
  %p = benday.weight "w" : tensor<32x1x4xi8>
  %x = benday.cast %q : tensor<1x1x30xui8> -> tensor<1x1x30xi32>
  %w = benday.cast %p : tensor<32x1x4xi8> -> tensor<32x1x4xi32>
  %y = benday.conv %x, %w strides [1] dilations [1] low [0] high [0] groups 1
      : (tensor<1x1x30xi32>, tensor<32x1x4xi32>) -> tensor<1x32x27xi32>
  return %y : tensor<1x32x27xi32>
}

// CHECK-LABEL: @depthwise(
// CHECK-NOT: benday.words
// VNNI: benday.dot 2
// AVX2: benday.dot 2
// SDOT: benday.mul {{.*}} : tensor<1x27x32x1x1x4xi32>
func.func @depthwise(%q: tensor<1x32x30xi8>) -> tensor<1x32x27xi32> {
  %p = benday.weight "w" : tensor<32x1x4xi8>
  %x = benday.cast %q : tensor<1x32x30xi8> -> tensor<1x32x30xi32>
  %w = benday.cast %p : tensor<32x1x4xi8> -> tensor<32x1x4xi32>
  %y = benday.conv %x, %w strides [1] dilations [1] low [0] high [0] groups 32
      : (tensor<1x32x30xi32>, tensor<32x1x4xi32>) -> tensor<1x32x27xi32>
  return %y : tensor<1x32x27xi32>
}
