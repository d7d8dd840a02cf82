// Each pass between --benday-place and --benday-outline, on a nest written by hand.
// RUN: benday-opt %s --benday-band | FileCheck %s --check-prefix=AS-IS
// RUN: benday-opt %s --benday-tile -o %t.tiled && FileCheck %s --check-prefix=TILE < %t.tiled
// RUN: benday-opt %t.tiled --benday-pack -o %t.packed && FileCheck %s --check-prefix=PACK < %t.packed
// RUN: benday-opt %t.packed --benday-tile --benday-set-target='threads=2 unrolled-steps=4' \
// RUN:   --benday-schedule-loops -o %t.loops && FileCheck %s --check-prefix=LOOPS < %t.loops
// RUN: benday-opt %t.loops --benday-outline | FileCheck %s --check-prefix=OUTLINE
// RUN: not benday-opt %s --benday-outline 2>&1 | FileCheck %s --check-prefix=NO-TILE
// RUN: not benday-opt %t.tiled --benday-schedule-loops 2>&1 | FileCheck %s --check-prefix=NO-PACK

// AS-IS-NOT: scf.for
// AS-IS: plan.nest [120, 128] reducing [256] {

// The weights take a quarter of the cache, so their panels are the outer loop.
// TILE: plan.nest [128, 120] reducing [256] schedule<tile = [16, 6, 1], lanes = 0, width = 8
// TILE: plan.read @weights strides [1, 0, 128] to_pack

// PACK-LABEL: func.func @prepare(
// PACK: plan.read @weights
// PACK: plan.write {{.*}} to @[[PACKED:[a-z_0-9]+]]
// PACK-LABEL: func.func @run(
// PACK: plan.read @[[PACKED]] strides [1, 0, 16] panels 4096

// LOOPS-LABEL: func.func @run(
// LOOPS: schedule<tile = [16, 6, 4], {{.*}}parts = 2>

// OUTLINE-NOT: plan.nest
// OUTLINE-LABEL: func.func @run(
// OUTLINE: call @[[KERNEL:kernel_[0-9]+]]
// OUTLINE: func.func private @[[KERNEL]]
// OUTLINE: linalg.generic {{.*}}"reduction"{{.*}}#plan.schedule<tile = [16, 6, 4]
// OUTLINE: math.fma

// NO-TILE: error: {{.*}}run --benday-tile first
// NO-PACK: error: {{.*}}run --benday-pack first

memref.global "private" @weights : memref<131072xi8>
func.func @prepare() { return }
func.func @run(%in: memref<122880xi8>, %out: memref<61440xi8>) {
  plan.nest [120, 128] reducing [256] {
    %x = plan.read %in : memref<122880xi8> strides [256, 0, 1] -> tensor<f32>
    %w = plan.read @weights strides [0, 1, 128] -> tensor<f32>
    %product = benday.mul %x, %w : tensor<f32>
    %sum = plan.accumulate sum %product : tensor<f32>
    plan.write %sum to %out : memref<61440xi8> strides [128, 1, 0] : tensor<f32>
  }
  return
}
