// RUN: benday-opt %s --benday-decompose --benday-fuse --benday-place --benday-tile | FileCheck %s

// CHECK: plan.nest [96] reducing [200] schedule<{{.*}} width = 8
// CHECK: plan.nest [3] reducing [200] schedule<{{.*}} width = 4
// CHECK: plan.write {{.*}} offset 96

// Few weights stay in the fastest cache, and many rows do not wait for theirs.
// CHECK: plan.nest [99] reducing [20]
// CHECK: plan.nest [{{99, 8|8, 99}}] reducing [200]
func.func @edges(%x: tensor<1x200xf32>, %short: tensor<1x20xf32>, %rows: tensor<8x200xf32>)
    -> (tensor<1x99xf32>, tensor<1x99xf32>, tensor<8x99xf32>) {
  %w = benday.weight "w" : tensor<200x99xf32>
  %few = benday.weight "few" : tensor<20x99xf32>
  %a = benday.matmul %x, %w : (tensor<1x200xf32>, tensor<200x99xf32>) -> tensor<1x99xf32>
  %b = benday.matmul %short, %few : (tensor<1x20xf32>, tensor<20x99xf32>) -> tensor<1x99xf32>
  %c = benday.matmul %rows, %w : (tensor<8x200xf32>, tensor<200x99xf32>) -> tensor<8x99xf32>
  return %a, %b, %c : tensor<1x99xf32>, tensor<1x99xf32>, tensor<8x99xf32>
}
