// RUN: benday-opt %s --benday-skew | FileCheck %s
// RUN: sed 's/nest .9, 1024./nest [8, 1025]/' %s | benday-opt --benday-skew \
// RUN:   | FileCheck %s --check-prefix=ACROSS

// Nine planes lie 4 KiB apart, and each gets 16 more floats. The caller's memory stays as it is.
// CHECK: memref.alloc() : memref<37440xi8>
// CHECK: plan.write {{.*}} offset 1040 strides [1]
// CHECK: plan.write {{.*}} offset 8320 strides [1]
// CHECK: plan.read {{.*}} strides [1040, 1]
// CHECK: plan.write {{.*}} strides [1024, 1]

// A reader that runs from one plane into the next needs them as they are.
// ACROSS: memref.alloc() : memref<36864xi8>
func.func @prepare() { return }
func.func @run(%in: memref<65536xi8>, %out: memref<65536xi8>) {
  %planes = memref.alloc() : memref<36864xi8>
  plan.nest [1024] {
    %x = plan.read %in : memref<65536xi8> strides [1] -> tensor<f32>
    plan.write %x to %planes : memref<36864xi8> strides [1] : tensor<f32>
    plan.write %x to %planes : memref<36864xi8> offset 1024 strides [1] : tensor<f32>
    plan.write %x to %planes : memref<36864xi8> offset 2048 strides [1] : tensor<f32>
    plan.write %x to %planes : memref<36864xi8> offset 3072 strides [1] : tensor<f32>
    plan.write %x to %planes : memref<36864xi8> offset 4096 strides [1] : tensor<f32>
    plan.write %x to %planes : memref<36864xi8> offset 5120 strides [1] : tensor<f32>
    plan.write %x to %planes : memref<36864xi8> offset 6144 strides [1] : tensor<f32>
    plan.write %x to %planes : memref<36864xi8> offset 7168 strides [1] : tensor<f32>
    plan.write %x to %planes : memref<36864xi8> offset 8192 strides [1] : tensor<f32>
  }
  plan.nest [9, 1024] {
    %y = plan.read %planes : memref<36864xi8> strides [1024, 1] -> tensor<f32>
    plan.write %y to %out : memref<65536xi8> strides [1024, 1] : tensor<f32>
  }
  return
}
