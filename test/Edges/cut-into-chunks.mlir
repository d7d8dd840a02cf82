// RUN: benday-opt %s --split-input-file --benday-plan-stream | FileCheck %s --check-prefix=PLAN
// RUN: benday-opt %s --split-input-file --benday-plan-stream --benday-cut-into-chunks \
// RUN:   --benday-keep-histories | FileCheck %s

// The window needs one step that has not come yet, so the residual waits for it.
// PLAN-LABEL: @looks_ahead
// PLAN-SAME: benday.time = 2
// PLAN-NOT: benday.history
// CHECK-LABEL: @looks_ahead(%arg0: tensor<1x2x4xf32>
// CHECK-SAME: benday.delay = 1
// CHECK: benday.state "position" carried : tensor<i64>
// CHECK: benday.state "wave/history" carried : tensor<1x2x2xf32>
// CHECK: benday.conv {{.*}} low [0] high [0] groups 1 : (tensor<1x2x6xf32>, {{.*}}) -> tensor<1x2x4xf32>
// CHECK: benday.state "sum/delay" carried : tensor<1x2x1xf32>
// CHECK: %[[SUM:.*]] = benday.add {{.*}} : tensor<1x2x4xf32>
// CHECK: benday.select {{.*}}, %[[SUM]] : tensor<1x2x4xf32>
func.func @looks_ahead(%x: tensor<1x2x100xf32> {benday.name = "x", benday.axes = [
    {}, {}, {name = "steps", open = true, size = #benday.sizes<4>}]}) -> tensor<1x2x100xf32> {
  %w = benday.weight "w" : tensor<2x2x3xf32>
  %y = benday.conv %x, %w strides [1] dilations [1] low [1] high [1] groups 1
      : (tensor<1x2x100xf32>, tensor<2x2x3xf32>) -> tensor<1x2x100xf32> loc("node wave"("wave"))
  %sum = benday.add %x, %y : tensor<1x2x100xf32> loc("node sum"("sum"))
  return %sum : tensor<1x2x100xf32>
}

// -----

// PLAN-LABEL: @strided
// CHECK-LABEL: @strided
// CHECK-NOT: benday.delay
// CHECK: benday.require {{.*}}moves by 2 steps at a time" hard
// CHECK: benday.state "/history" carried : tensor<1x2x2xf32>
func.func @strided(%x: tensor<1x2x100xf32> {benday.name = "x", benday.axes = [
    {}, {}, {name = "steps", open = true, size = #benday.sizes<steps:64>}]}) -> tensor<1x2x50xf32> {
  %w = benday.weight "w" : tensor<2x2x4xf32>
  %y = benday.conv %x, %w strides [2] dilations [1] low [2] high [0] groups 1
      : (tensor<1x2x100xf32>, tensor<2x2x4xf32>) -> tensor<1x2x50xf32>
  return %y : tensor<1x2x50xf32>
}
