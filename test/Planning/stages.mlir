// RUN: benday-opt %s --benday-set-target=threads=2 --benday-stage-loops | FileCheck %s
// RUN: benday-opt %s --benday-stage-loops | FileCheck %s --check-prefix=APART
// RUN: sed 's/shift %row2 strides/shift %row2 offset 1 strides/' %s \
// RUN:   | benday-opt --benday-set-target=threads=2 --benday-stage-loops | FileCheck %s --check-prefix=APART

// 320 steps go in chunks of 20, and the nest between the loops joins the second.
// CHECK: scf.for
// CHECK: scf.parallel
// CHECK: scf.if
// CHECK: scf.for
// CHECK: benday.tanh
// CHECK: scf.if
// CHECK: plan.nest [{{.*}}chunk:20
// CHECK: benday.neg
// CHECK: scf.for
// CHECK: benday.exp

// One thread needs no pipeline, and a step that reads into the next one allows none.
// APART-NOT: scf.parallel
func.func @prepare() { return }
func.func @run(%in: memref<10240xi8>, %out: memref<10240xi8>) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %width = arith.constant 8 : index
  %steps = arith.constant 320 : index
  %first = memref.alloc() : memref<10240xi8>
  scf.for %step = %zero to %steps step %one {
    %row = arith.muli %step, %width : index
    plan.nest [8] cycles 2000 {
      %x = plan.read %in : memref<10240xi8> shift %row strides [1] -> tensor<f32>
      %y = benday.tanh %x : tensor<f32>
      plan.write %y to %first : memref<10240xi8> shift %row strides [1] : tensor<f32>
    }
  } {benday.steps = #benday.sizes<320>}
  %between = memref.alloc() : memref<10244xi8>
  plan.nest [320, 8] schedule<tile = [1, 8], lanes = 1, width = 8> {
    %x = plan.read %first : memref<10240xi8> strides [8, 1] -> tensor<f32>
    %y = benday.neg %x : tensor<f32>
    plan.write %y to %between : memref<10244xi8> strides [8, 1] : tensor<f32>
  }
  scf.for %step = %zero to %steps step %one {
    %row2 = arith.muli %step, %width : index
    plan.nest [8] cycles 2000 {
      %x = plan.read %between : memref<10244xi8> shift %row2 strides [1] -> tensor<f32>
      %y = benday.exp %x : tensor<f32>
      plan.write %y to %out : memref<10240xi8> shift %row2 strides [1] : tensor<f32>
    }
  } {benday.steps = #benday.sizes<320>}
  return
}
