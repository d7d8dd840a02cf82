// RUN: benday-opt %s --split-input-file --verify-diagnostics --benday-lower-to-linalg

// expected-error @+1 {{the module has no benday.extent_bound}}
func.func @unbounded(%a: tensor<?xf32>) -> tensor<?xf32> {
  return %a : tensor<?xf32>
}

// -----

module attributes {benday.extent_bound = 8} {
  func.func @negative_bounded(%a: tensor<?xf32>) -> tensor<?xf32> {
    return %a : tensor<?xf32>
  }
}

// -----

func.func @unbounded_number() -> tensor<i64> {
  // expected-error @+1 {{the module has no benday.extent_bound}}
  %n = benday.extent : tensor<i64>
  return %n : tensor<i64>
}

// -----

func.func @weight_of_two_types() {
  benday.weight "w" : tensor<2xf32>
  // expected-error @+1 {{reads the weight "w", which is 'tensor<2xf32>'}}
  benday.state "s" from "w" : tensor<3xf32>
  return
}

// -----

func.func @state_declared_twice() {
  benday.state "s" : tensor<2xf32>
  // expected-error @+1 {{declares "s" for the second time}}
  benday.state "s" : tensor<2xf32>
  return
}

// -----

func.func @state_updated_twice(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  %s = benday.state "s" : tensor<2xf32>
  benday.update %s, %a : tensor<2xf32>
  // expected-error @+1 {{for the second time}}
  benday.update %s, %b : tensor<2xf32>
  return
}

// -----

func.func @not_fused(%a: tensor<2xf32>) {
  // expected-error @+1 {{--benday-fuse first}}
  benday.neg %a : tensor<2xf32>
  return
}

// -----

func.func @sum_of_nothing(%a: tensor<2x0xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{--benday-decompose first}}
  %y = benday.kernel -> tensor<2xf32> {
    %sum = benday.reduce sum %a [1] : tensor<2x0xf32> -> tensor<2xf32>
    benday.yield %sum : tensor<2xf32>
  }
  return %y : tensor<2xf32>
}

// -----

// expected-error @+1 {{exactly one function}}
module {
  memref.global @weight_0 : memref<4xi8>
  func.func @beside_a_global() { return }
}
