// RUN: benday-opt %s --split-input-file --verify-diagnostics

func.func @no_write(%m: memref<256xi8>) {
  // expected-error @+1 {{should end in writes}}
  plan.nest [8] {
    %x = plan.read %m : memref<256xi8> strides [1] -> tensor<f32>
  }
  return
}

// -----

func.func @empty_axis(%m: memref<256xi8>) {
  // expected-error @+1 {{no empty axis}}
  plan.nest [0] {
    %x = plan.read %m : memref<256xi8> strides [1] -> tensor<f32>
    plan.write %x to %m : memref<256xi8> strides [1] : tensor<f32>
  }
  return
}

// -----

func.func @unbound_symbol(%m: memref<256xi8>) {
  // expected-error @+1 {{each of its symbols a value}}
  plan.nest [n:8] {
    %x = plan.read %m : memref<256xi8> strides [1] -> tensor<f32>
    plan.write %x to %m : memref<256xi8> strides [1] : tensor<f32>
  }
  return
}

// -----

func.func @nothing_to_reduce(%m: memref<256xi8>) {
  // expected-error @+1 {{none unless it scatters or accumulates}}
  plan.nest [8] reducing [2] {
    %x = plan.read %m : memref<256xi8> strides [1, 0] -> tensor<f32>
    plan.write %x to %m : memref<256xi8> strides [1, 0] : tensor<f32>
  }
  return
}

// -----

func.func @short_tile(%m: memref<256xi8>) {
  // expected-error @+1 {{a small positive size}}
  plan.nest [8, 8] schedule<tile = [8]> {
    %x = plan.read %m : memref<256xi8> strides [8, 1] -> tensor<f32>
    plan.write %x to %m : memref<256xi8> strides [8, 1] : tensor<f32>
  }
  return
}

// -----

func.func @no_step(%m: memref<256xi8>) {
  // expected-error @+1 {{needs a step}}
  plan.nest [8] schedule<tile = [1], alternates = 1> {
    %x = plan.read %m : memref<256xi8> strides [1] -> tensor<f32>
    plan.write %x to %m : memref<256xi8> strides [1] : tensor<f32>
  }
  return
}

// -----

func.func @few_strides(%m: memref<256xi8>) {
  plan.nest [8, 8] {
    // expected-error @+1 {{a stride for each axis}}
    %x = plan.read %m : memref<256xi8> strides [1] -> tensor<f32>
    plan.write %x to %m : memref<256xi8> strides [8, 1] : tensor<f32>
  }
  return
}

// -----

func.func @result_moves_in_sum(%m: memref<256xi8>) {
  plan.nest [8] reducing [8] {
    %x = plan.read %m : memref<256xi8> strides [8, 1] -> tensor<f32>
    %s = plan.accumulate sum %x : tensor<f32>
    // expected-error @+1 {{but is no term}}
    plan.write %s to %m : memref<256xi8> strides [8, 1] : tensor<f32>
  }
  return
}

// -----

func.func @term_is_written(%m: memref<256xi8>) {
  plan.nest [8] reducing [8] {
    // expected-error @+1 {{can feed only terms}}
    %x = plan.read %m : memref<256xi8> strides [8, 1] -> tensor<f32>
    %s = plan.accumulate sum %x : tensor<f32>
    plan.write %x to %m : memref<256xi8> strides [1, 0] : tensor<f32>
  }
  return
}

// -----

func.func @sum_of_sum(%m: memref<256xi8>) {
  plan.nest [8] reducing [8] {
    %x = plan.read %m : memref<256xi8> strides [8, 1] -> tensor<f32>
    // expected-error @+1 {{cannot feed a term}}
    %s = plan.accumulate sum %x : tensor<f32>
    %t = plan.accumulate sum %s : tensor<f32>
    plan.write %t to %m : memref<256xi8> strides [1, 0] : tensor<f32>
  }
  return
}

// -----

func.func @packed_without_a_tile(%m: memref<256xi8>) {
  plan.nest [8] reducing [8] {
    // expected-error @+1 {{can be packed only}}
    %x = plan.read %m : memref<256xi8> strides [8, 1] to_pack -> tensor<f32>
    %s = plan.accumulate sum %x : tensor<f32>
    plan.write %s to %m : memref<256xi8> strides [1, 0] : tensor<f32>
  }
  return
}

// -----

func.func @no_memory(%m: memref<256xi8>) {
  plan.nest [8] {
    // expected-error @+1 {{either memory or a global}}
    %x = plan.read strides [1] -> tensor<f32>
    plan.write %x to %m : memref<256xi8> strides [1] : tensor<f32>
  }
  return
}

// -----

func.func @foreign_op(%m: memref<256xi8>) {
  plan.nest [8] {
    // expected-error @+1 {{cannot be in a nest}}
    %x = benday.weight "w" : tensor<f32>
    plan.write %x to %m : memref<256xi8> strides [1] : tensor<f32>
  }
  return
}

// -----

func.func @three_terms(%word: i32) {
  // expected-error @+1 {{two or four terms}}
  plan.add_dot 3 %word, %word to %word : i32, i32 -> i32
  return
}
