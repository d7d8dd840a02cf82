// RUN: benday-opt %s --benday-fuse --benday-lower-to-linalg | FileCheck %s

// A step gathers its live rows, runs its kernel on just that many, and scatters the outputs.
// CHECK-LABEL: func.func @run(
// CHECK-COUNT-2: memref.alloc() {benday.bytes = {{.*}}} : memref<48xi8>
// CHECK: scf.for {{.*}} to %[[LIVE:[0-9]+]] step
// CHECK: call @kernel_{{[0-9]+}}({{.*}}, %{{.*}}) :
// CHECK: scf.for {{.*}} to %[[LIVE]] step
func.func @running_sums(%h: tensor<3x4xf32>, %xs: tensor<9x4xf32>, %lengths: tensor<3xi64>,
                        %starts: tensor<3xi64>) -> tensor<9x4xf32> {
  %last, %all = benday.scan states(%h) sequences(%xs) lengths(%lengths) starts(%starts)
      : (tensor<3x4xf32>, tensor<9x4xf32>, tensor<3xi64>, tensor<3xi64>)
      -> (tensor<3x4xf32>, tensor<9x4xf32>) {
  ^bb0(%state: tensor<?x4xf32>, %x: tensor<?x4xf32>):
    %next = benday.add %state, %x : tensor<?x4xf32>
    benday.yield %next, %next : tensor<?x4xf32>, tensor<?x4xf32>
  }
  return %all : tensor<9x4xf32>
}
