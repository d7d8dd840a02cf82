// RUN: benday-opt %s --benday-band | FileCheck %s
// RUN: benday-opt %s --benday-set-target=changes=shared_bytes_per_cycle=1000 --benday-band \
// RUN:   | FileCheck %s --check-prefix=FAST

// Each band of 32 rows writes 34, of which the first band's first is the padding.
// CHECK-LABEL: func.func @run(
// CHECK-NOT: memref.alloc
// CHECK: scf.for {{.*}} to %c32
// CHECK: memref.alloc() : memref<139264xi8>
// CHECK: scf.if
// CHECK: plan.nest [{{.*}}rows1{{.*}}34{{.*}}, 1024]
// CHECK: benday.neg
// CHECK: scf.if
// CHECK: plan.nest [1024]
// CHECK: scf.if
// CHECK: plan.nest [1024]
// CHECK: plan.nest [32768] reducing [3]

// Where memory is fast, no row is worth computing twice.
// FAST-NOT: scf.if
func.func @prepare() { return }
func.func @run(%in: memref<4194304xi8>, %out: memref<4194304xi8>) {
  %padded = memref.alloc() : memref<4202496xi8>
  plan.nest [1024, 1024] {
    %x = plan.read %in : memref<4194304xi8> strides [1024, 1] -> tensor<f32>
    %y = benday.neg %x : tensor<f32>
    plan.write %y to %padded : memref<4202496xi8> offset 1024 strides [1024, 1] : tensor<f32>
  }
  plan.nest [1024] {
    %zero = benday.constant dense<0.0> : tensor<f32>
    plan.write %zero to %padded : memref<4202496xi8> strides [1] : tensor<f32>
  }
  plan.nest [1024] {
    %zero = benday.constant dense<0.0> : tensor<f32>
    plan.write %zero to %padded : memref<4202496xi8> offset 1049600 strides [1] : tensor<f32>
  }
  plan.nest [1024, 1024] reducing [3] schedule<lanes = 1> {
    %y = plan.read %padded : memref<4202496xi8> strides [1024, 1, 1024] -> tensor<f32>
    %sum = plan.accumulate sum %y : tensor<f32>
    plan.write %sum to %out : memref<4194304xi8> strides [1024, 1, 0] : tensor<f32>
  }
  return
}
