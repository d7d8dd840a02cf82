// RUN: benday-opt %s --split-input-file --verify-diagnostics

func.func @bitcast_width(%a: tensor<2xf32>) {
  // expected-error @+1 {{are not equally wide}}
  benday.bitcast %a : tensor<2xf32> -> tensor<2xi16>
  return
}

// -----

func.func @reshape_count(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{do not hold the same elements}}
  benday.reshape %a : tensor<2x3xf32> -> tensor<5xf32>
  return
}

// -----

func.func @reshape_extent(%x: tensor<?x3xf32>) {
  // expected-error @+1 {{for every run-time size}}
  benday.reshape %x : tensor<?x3xf32> -> tensor<?xf32>
  return
}

// -----

func.func @transpose_perm(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{does not list each of 2 axes once}}
  benday.transpose %a [0, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @transpose_result(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{should have a result of shape [3, 2]}}
  benday.transpose %a [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @broadcast(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{do not broadcast}}
  benday.broadcast %a : tensor<2x3xf32> -> tensor<4x3xf32>
  return
}

// -----

func.func @slice_step(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{a step of 0}}
  benday.slice %a starts [0, 0] steps [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @slice_bounds(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{do not lie within an axis of size 3}}
  benday.slice %a starts [0, 1] steps [1, 1] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @size_of_a_caller(%count: tensor<i64>) {
  // expected-error @+1 {{should define a symbol that is marked data}}
  benday.size %count as steps:4 : tensor<i64>
  return
}

// -----

func.func @update_of_another_shape(%x: tensor<2xf32>) {
  %h = benday.state "h" : tensor<3xf32>
  // expected-error @+1 {{should have a value of its state's shape}}
  benday.update %h, %x : tensor<3xf32>, tensor<2xf32>
  return
}

// -----

func.func @subsample(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{the strides [1, 0] must lie between}}
  benday.subsample %a [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @window_lengths(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{should have 1 entries}}
  benday.window %a [2] strides [1, 1] dilations [1] : tensor<2x3xf32> -> tensor<2x2x2xf32>
  return
}

// -----

func.func @window_fit(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{does not fit}}
  benday.window %a [4] strides [1] dilations [1] : tensor<2x3xf32> -> tensor<2x1x4xf32>
  return
}

// -----

func.func @pad(%a: tensor<2x3xf32>, %z: tensor<f32>) {
  // expected-error @+1 {{the pads [0, -1] must lie between}}
  benday.pad %a, %z low [0, -1] high [0, 1] between [0, 0] : tensor<2x3xf32>, tensor<f32> -> tensor<2x3xf32>
  return
}

// -----

func.func @concat(%a: tensor<2x3xf32>, %b: tensor<3x2xf32>) {
  // expected-error @+1 {{do not agree}}
  benday.concat %a, %b axis 0 : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @gather(%a: tensor<2x3xf32>, %i: tensor<4x2xi64>) {
  // expected-error @+1 {{do not broadcast}}
  benday.gather %a[%i] axis 0 : (tensor<2x3xf32>, tensor<4x2xi64>) -> tensor<4x2xf32>
  return
}

// -----

func.func @scatter(%a: tensor<2x3xf32>, %i: tensor<4x2xi64>, %u: tensor<4x2xf32>) {
  // expected-error @+1 {{do not broadcast}}
  benday.scatter sum %a[%i], %u axis 0 : (tensor<2x3xf32>, tensor<4x2xi64>, tensor<4x2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @reduce_axes(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{should be ascending}}
  benday.reduce sum %a [1, 0] : tensor<2x3xf32> -> tensor<f32>
  return
}

// -----

func.func @reduce_combiner(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot combine with 'last'}}
  benday.reduce last %a [0] : tensor<2x3xf32> -> tensor<3xf32>
  return
}

// -----

func.func @matmul(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{do not form a matrix product}}
  benday.matmul %a, %a : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @conv_groups(%x: tensor<1x4x3xf32>, %w: tensor<2x2x5xf32>) {
  // expected-error @+1 {{in 3 group(s)}}
  benday.conv %x, %w strides [1] dilations [1] low [0] high [0] groups 3 : (tensor<1x4x3xf32>, tensor<2x2x5xf32>) -> tensor<1x2x1xf32>
  return
}

// -----

func.func @conv_fit(%x: tensor<1x4x3xf32>, %w: tensor<2x2x5xf32>) {
  // expected-error @+1 {{does not fit}}
  benday.conv %x, %w strides [1] dilations [1] low [0] high [0] groups 2 : (tensor<1x4x3xf32>, tensor<2x2x5xf32>) -> tensor<1x2x1xf32>
  return
}

// -----

func.func @pool(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{combines only with}}
  benday.pool min %a [1] strides [1] dilations [1] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @softmax(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{name one axis twice}}
  benday.softmax %a [1, 1] : tensor<2x3xf32>
  return
}

// -----

func.func @update(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{can only update}}
  benday.update %a, %a : tensor<2x3xf32>
  return
}

// -----

func.func @scan_lengths(%a: tensor<2x3xf32>, %b: tensor<3x2xf32>) {
  // expected-error @+1 {{sequences of different lengths}}
  benday.scan states(%a) sequences(%a, %b) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x3xf32> {
  ^bb0(%p: tensor<3xf32>, %q: tensor<2xf32>):
    benday.yield %p : tensor<3xf32>
  }
  return
}

// -----

func.func @scan_types(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{should have a body that takes}}
  benday.scan states(%a) sequences(%a) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32> {
  ^bb0(%p: tensor<2xf32>):
    benday.yield %p : tensor<2xf32>
  }
  return
}

// -----

func.func @ragged_rows(%xs: tensor<5x3xf32>, %lengths: tensor<2xi64>) {
  // expected-error @+1 {{a length for each row}}
  benday.scan states() sequences(%xs) lengths(%lengths) : (tensor<5x3xf32>, tensor<2xi64>) -> () {
  ^bb0(%x: tensor<?xf32>):
    benday.yield
  }
  return
}

// -----

func.func @if_types(%a: tensor<2x3xf32>, %c: tensor<i1>) {
  // expected-error @+1 {{should yield}}
  benday.if %c : (tensor<i1>) -> tensor<2x3xf32> {
    benday.yield %a : tensor<2x3xf32>
  } else {
    benday.yield
  }
  return
}

// -----

func.func @kernel(%a: tensor<2x3xf32>, %z: tensor<f32>) {
  // expected-error @+1 {{results of one shape}}
  benday.kernel -> tensor<2x3xf32>, tensor<f32> {
    benday.yield %a, %z : tensor<2x3xf32>, tensor<f32>
  }
  return
}

// -----

func.func @kernel_of_a_layer(%a: tensor<2x2xf32>) {
  benday.kernel -> tensor<2x2xf32> {
    // expected-error @+1 {{cannot be in a kernel}}
    %y = benday.matmul %a, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    benday.yield %y : tensor<2x2xf32>
  }
  return
}

// -----

func.func @kernel_of_another_dialect(%a: tensor<2xf32>) {
  benday.kernel -> tensor<2xf32> {
    // expected-error @+1 {{cannot be in a kernel}}
    %y = arith.negf %a : tensor<2xf32>
    benday.yield %y : tensor<2xf32>
  }
  return
}

// -----

func.func @kernel_that_computes_nothing(%a: tensor<2xf32>) {
  benday.kernel -> tensor<2xf32> {
    // expected-error @+1 {{only what its kernel computes}}
    benday.yield %a : tensor<2xf32>
  }
  return
}

// -----

func.func @kernel_without_results() {
  // expected-error @+1 {{should have results}}
  "benday.kernel"() ({ benday.yield }) : () -> ()
  return
}

// -----

func.func @kernel_with_an_idle_op(%a: tensor<2xf32>) {
  benday.kernel -> tensor<2xf32> {
    // expected-error @+1 {{is not used}}
    %idle = benday.exp %a : tensor<2xf32>
    %y = benday.neg %a : tensor<2xf32>
    benday.yield %y : tensor<2xf32>
  }
  return
}

// -----

func.func @kernel_along_two_axes(%a: tensor<2x2xf32>) {
  benday.kernel -> tensor<2xf32>, tensor<2xf32> {
    %rows = benday.reduce sum %a [1] : tensor<2x2xf32> -> tensor<2xf32>
    // expected-error @+1 {{the axes of the kernel's first reduction}}
    %columns = benday.reduce sum %a [0] : tensor<2x2xf32> -> tensor<2xf32>
    benday.yield %rows, %columns : tensor<2xf32>, tensor<2xf32>
  }
  return
}

// -----

func.func @kernel_of_a_sum_of_sums(%a: tensor<2x2xf32>) {
  benday.kernel -> tensor<f32> {
    // expected-error @+1 {{the shape of the kernel's results, or of what it reduces}}
    %rows = benday.reduce sum %a [0] : tensor<2x2xf32> -> tensor<2xf32>
    %all = benday.reduce sum %rows [0] : tensor<2xf32> -> tensor<f32>
    benday.yield %all : tensor<f32>
  }
  return
}

// -----

func.func @kernel_that_gathers_its_own(%a: tensor<2xf32>, %i: tensor<2xi64>) {
  benday.kernel -> tensor<2xf32> {
    %data = benday.neg %a : tensor<2xf32>
    // expected-error @+1 {{data from outside}}
    %y = benday.gather %data[%i] axis 0 : (tensor<2xf32>, tensor<2xi64>) -> tensor<2xf32>
    benday.yield %y : tensor<2xf32>
  }
  return
}

// -----

func.func @reduce_nothing(%a: tensor<2xf32>) {
  // expected-error @+1 {{an axis to reduce}}
  benday.reduce sum %a [] : tensor<2xf32> -> tensor<2xf32>
  return
}

// -----

func.func @reduce_lanes(%a: tensor<2xf32>) {
  // expected-error @+1 {{an axis of its input as lanes}}
  benday.reduce sum %a [0] {lanes = -1} : tensor<2xf32> -> tensor<f32>
  return
}

// -----

func.func @sparse_constant() {
  // expected-error @+1 {{a dense value}}
  benday.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}

// -----

func.func @update_in_a_branch(%a: tensor<2xf32>, %c: tensor<i1>) {
  %state = benday.state "s" : tensor<2xf32>
  benday.if %c : (tensor<i1>) -> () {
    // expected-error @+1 {{within a loop or a branch}}
    benday.update %state, %a : tensor<2xf32>
    benday.yield
  } else {
    benday.yield
  }
  return
}

// -----

// expected-error @+1 {{should be a positive i64}}
module attributes {benday.extent_bound = 0} {}

// -----

// expected-error @+1 {{should be a positive i64}}
module attributes {benday.extent_bound = "8"} {}

// -----

func.func @slice_that_wraps_around(%a: tensor<8xf32>) {
  // expected-error @+1 {{do not lie within any axis}}
  benday.slice %a starts [0] steps [4611686018427387904] : tensor<8xf32> -> tensor<5xf32>
  return
}

// -----

func.func @filler_of_another_type() {
  // expected-error @+1 {{a number of its element type}}
  benday.state "s" filled(1 : i32) carried : tensor<2xf32>
  return
}

// -----

func.func @words_of_one_element(%a: tensor<4xi16>) {
  // expected-error @+1 {{should join two or four elements}}
  benday.words %a : tensor<4xi16> -> tensor<4xi16>
  return
}

// -----

func.func @words_count(%a: tensor<5xi8>) {
  // expected-error @+1 {{[2]}}
  benday.words %a : tensor<5xi8> -> tensor<1xi32>
  return
}

// -----

func.func @words_of_an_open_axis(%a: tensor<?xi8, #benday.sizes<steps:8>>) {
  // expected-error @+1 {{should have whole words}}
  benday.words %a : tensor<?xi8, #benday.sizes<steps:8>> -> tensor<2xi32>
  return
}

// -----

func.func @dot_of_nibbles(%a: tensor<4xi16>) {
  // expected-error @+1 {{two or four terms, of at least a byte each}}
  benday.dot 4 %a, %a : tensor<4xi16>, tensor<4xi16> -> tensor<4xi32>
  return
}
