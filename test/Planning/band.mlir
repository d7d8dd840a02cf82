// RUN: benday-opt %s --benday-band | FileCheck %s
// RUN: benday-opt %s --benday-set-target=cache-bytes=67108864 --benday-band \
// RUN:   | FileCheck %s --check-prefix=ROOMY

// Both nests move into one loop, and the 4 MiB between them shrink to one band.
// CHECK-LABEL: func.func @run(
// CHECK-NOT: memref.alloc
// CHECK: scf.for {{.*}} to %c32
// CHECK: memref.alloc() : memref<131072xi8>
// CHECK: plan.nest [32768]
// CHECK: plan.read %arg0 : {{.*}} shift
// CHECK: plan.nest [32] reducing [1024]
// ROOMY-NOT: scf.for
func.func @prepare() { return }
func.func @run(%in: memref<4194304xi8>, %out: memref<4096xi8>) {
  %between = memref.alloc() : memref<4194304xi8>
  plan.nest [1024, 1024] {
    %x = plan.read %in : memref<4194304xi8> strides [1024, 1] -> tensor<f32>
    %y = benday.exp %x : tensor<f32>
    plan.write %y to %between : memref<4194304xi8> strides [1024, 1] : tensor<f32>
  }
  plan.nest [1024] reducing [1024] {
    %y = plan.read %between : memref<4194304xi8> strides [1024, 1] -> tensor<f32>
    %sum = plan.accumulate sum %y : tensor<f32>
    plan.write %sum to %out : memref<4096xi8> strides [1, 0] : tensor<f32>
  }
  return
}
