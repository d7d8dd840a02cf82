// RUN: benday-opt %s --split-input-file --verify-diagnostics --benday-plan-stream \
// RUN:   | FileCheck %s --check-prefix=PLAN
// RUN: benday-opt %s --split-input-file --verify-diagnostics --benday-plan-stream \
// RUN:   --benday-keep-histories | FileCheck %s --check-prefix=KEEP

// PLAN-LABEL: @causal
// PLAN: benday.conv {{.*}} low [4] {{.*}}benday.history = {axis = 2 : i64, name = "wave/history", steps = 4 : i64, type = f32}
// KEEP-LABEL: @causal
// KEEP: %[[PAST:.*]] = benday.state "wave/history" carried : tensor<1x2x4xf32>
// KEEP: %[[ALL:.*]] = benday.concat %[[PAST]], %arg0
// KEEP: %[[LATEST:.*]] = benday.slice %[[ALL]] starts [0, 0, 16]
// KEEP: benday.conv %[[ALL]], {{.*}} low [0] high [0] groups 1 :
// KEEP: benday.update %[[PAST]], %[[LATEST]]
func.func @causal(%x: tensor<1x2x16xf32> {benday.name = "x"}) -> tensor<1x2x16xf32> {
  %w = benday.weight "w" : tensor<2x2x3xf32>
  %y = benday.conv %x, %w strides [1] dilations [2] low [4] high [0] groups 1
      : (tensor<1x2x16xf32>, tensor<2x2x3xf32>) -> tensor<1x2x16xf32> loc("node wave"("wave"))
  return %y : tensor<1x2x16xf32>
}

// -----

// A history starts as the padding that it replaces.
// KEEP-LABEL: @padded_with_ones
// KEEP: benday.state "/history" filled(1.000000e+00 : f32) carried : tensor<1x2x2xf32>
// KEEP: benday.pad {{.*}} low [0, 0, 0]
func.func @padded_with_ones(%x: tensor<1x2x16xf32> {benday.name = "x"}) -> tensor<1x2x16xf32> {
  %one = benday.constant dense<1.0> : tensor<f32>
  %w = benday.weight "w" : tensor<2x2x3xf32>
  %long = benday.pad %x, %one low [0, 0, 2] high [0, 0, 0] between [0, 0, 0]
      : tensor<1x2x16xf32>, tensor<f32> -> tensor<1x2x18xf32>
  %y = benday.conv %long, %w strides [1] dilations [1] low [0] high [0] groups 1
      : (tensor<1x2x18xf32>, tensor<2x2x3xf32>) -> tensor<1x2x16xf32>
  return %y : tensor<1x2x16xf32>
}

// -----

// expected-error @+1 {{chunks would not give what one whole run gives}}
func.func @mixes_steps(%x: tensor<1x2x16xf32> {benday.name = "x"}) -> tensor<1x2x16xf32> {
  %w = benday.weight "w" : tensor<2x2x3xf32>
  %y = benday.conv %x, %w strides [1] dilations [1] low [2] high [0] groups 1
      : (tensor<1x2x16xf32>, tensor<2x2x3xf32>) -> tensor<1x2x16xf32>
  %shares = benday.softmax %y [2] : tensor<1x2x16xf32>
  return %shares : tensor<1x2x16xf32>
}

// -----

// expected-error @+1 {{chunks would not give what one whole run gives}}
func.func @gaps_between_steps(%x: tensor<1x2x16xf32>, %w: tensor<2x2x3xf32>, %zero: tensor<f32>) -> tensor<1x2x31xf32> {
  %y = benday.conv %x, %w strides [1] dilations [1] low [2] high [0] groups 1
      : (tensor<1x2x16xf32>, tensor<2x2x3xf32>) -> tensor<1x2x16xf32>
  %spread = benday.pad %y, %zero low [0, 0, 0] high [0, 0, 0] between [0, 0, 1]
      : tensor<1x2x16xf32>, tensor<f32> -> tensor<1x2x31xf32>
  return %spread : tensor<1x2x31xf32>
}

// -----

// expected-error @+1 {{should take and give sequences}}
func.func @no_batch(%xs: tensor<9xf32>) -> tensor<9xf32> {
  %ys = benday.scan states() sequences(%xs) attributes {benday.recurrent} : (tensor<9xf32>) -> tensor<9xf32> {
  ^bb0(%x: tensor<f32>):
    benday.yield %x : tensor<f32>
  }
  return %ys : tensor<9xf32>
}
