// RUN: benday-opt %s --split-input-file --benday-fuse --benday-place | FileCheck %s

// A step would read one element of each of 64 far lines, so the sequence is transposed first.
// CHECK-LABEL: func.func @run(
// CHECK: plan.read %arg1 {{.*}} strides [1, 256]
// CHECK: scf.for
// CHECK-NOT: plan.read %arg1
func.func @scattered_steps(%start: tensor<64xf32>, %x: tensor<64x256xf32>) -> tensor<64xf32> {
  %steps = benday.transpose %x [1, 0] : tensor<64x256xf32> -> tensor<256x64xf32>
  %last = benday.scan states(%start) sequences(%steps) : (tensor<64xf32>, tensor<256x64xf32>) -> tensor<64xf32> {
  ^bb0(%sofar: tensor<64xf32>, %step: tensor<64xf32>):
    %next = benday.add %sofar, %step : tensor<64xf32>
    benday.yield %next : tensor<64xf32>
  }
  return %last : tensor<64xf32>
}

// -----

// Eight lines stay in the cache.
// CHECK-LABEL: func.func @run(
// CHECK-NOT: plan.read %arg1
// CHECK: scf.for
// CHECK: plan.read %arg1
func.func @negative_few_lines(%start: tensor<8xf32>, %x: tensor<8x256xf32>) -> tensor<8xf32> {
  %steps = benday.transpose %x [1, 0] : tensor<8x256xf32> -> tensor<256x8xf32>
  %last = benday.scan states(%start) sequences(%steps) : (tensor<8xf32>, tensor<256x8xf32>) -> tensor<8xf32> {
  ^bb0(%sofar: tensor<8xf32>, %step: tensor<8xf32>):
    %next = benday.add %sofar, %step : tensor<8xf32>
    benday.yield %next : tensor<8xf32>
  }
  return %last : tensor<8xf32>
}

// -----

// The parts' lanes would lie 2 KB apart in the output, so only a last copy writes there.
// CHECK-LABEL: func.func @run(
// CHECK-NOT: to %arg2
// CHECK: benday.exp
// CHECK-NOT: to %arg2
// CHECK: benday.tanh
// CHECK-NOT: to %arg2
// CHECK: plan.nest
// CHECK: to %arg2
func.func @strewn_parts(%a: tensor<256x32xf32>, %b: tensor<256x32xf32>) -> tensor<32x512xf32> {
  %x = benday.exp %a : tensor<256x32xf32>
  %y = benday.tanh %b : tensor<256x32xf32>
  %both = benday.concat %x, %y axis 0 : (tensor<256x32xf32>, tensor<256x32xf32>) -> tensor<512x32xf32>
  %turned = benday.transpose %both [1, 0] : tensor<512x32xf32> -> tensor<32x512xf32>
  return %turned : tensor<32x512xf32>
}
