// RUN: benday-opt %s --split-input-file --verify-diagnostics --benday-vectorize

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
func.func @negative_sound(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.schedule = #plan.schedule<lanes = 0, tile = [16], width = 8>} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
// expected-error @+1 {{is not a kernel}}
func.func @misspelt(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.lane = 0} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
func.func @empty_tile(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  // expected-error @+1 {{a small positive size}}
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.schedule = #plan.schedule<tile = [0]>} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
func.func @lanes(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  // expected-error @+1 {{the lanes should be one of the loops}}
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.schedule = #plan.schedule<lanes = 1>} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
func.func @width(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  // expected-error @+1 {{divides the tile}}
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.schedule = #plan.schedule<lanes = 0, tile = [12], width = 8>} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
func.func @chains(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  // expected-error @+1 {{1 to 64 chains}}
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.schedule = #plan.schedule<tile = [1], chains = 0>} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
func.func @restart(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  // expected-error @+1 {{restart along a reducing loop}}
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.schedule = #plan.schedule<tile = [1], restart_axis = 0, restart_after = 8>} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
func.func @parts(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  // expected-error @+1 {{split a parallel loop}}
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.schedule = #plan.schedule<tile = [1], parts = 2>} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
func.func @ahead(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  // expected-error @+1 {{only a nest with lanes}}
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.schedule = #plan.schedule<tile = [1], tiles_ahead = 1>} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
// expected-error @+1 {{is not a kernel}}
func.func @alternates_without_a_step(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {benday.schedule = #plan.schedule<tile = [1], alternates = 1>} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
// expected-error @+1 {{is not a kernel}}
func.func @reads_its_output(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.addf %x, %old : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
// expected-error @+1 {{is not a kernel}}
func.func @other_work(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  linalg.exp ins(%all : memref<64xf32>) outs(%all : memref<64xf32>)
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {} {
  ^bb0(%x: f32, %old: f32):
    %y = arith.negf %x : f32
    linalg.yield %y : f32
  }
  return
}

// -----

#each = {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
// expected-error @+1 {{is not a kernel}}
func.func @calls(%memory: memref<64xf32>) {
  %all = memref.reinterpret_cast %memory to offset: [0], sizes: [64], strides: [1] : memref<64xf32> to memref<64xf32>
  linalg.generic #each ins(%all : memref<64xf32>) outs(%all : memref<64xf32>) attrs = {} {
  ^bb0(%x: f32, %old: f32):
    %y = func.call @f(%x) : (f32) -> f32
    linalg.yield %y : f32
  }
  return
}
func.func private @f(f32) -> f32
