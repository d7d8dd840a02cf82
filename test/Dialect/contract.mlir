// Every pass on tensors refuses these. One of each station stands for the others.
// DEFINE: %{refuse} = benday-opt %s --split-input-file --verify-diagnostics
// RUN: %{refuse} --benday-view-simplify
// RUN: %{refuse} --benday-autodiff
// RUN: %{refuse} --benday-fuse

// expected-error @+1 {{a body of one block}}
func.func private @declaration(tensor<2xf32>)

// -----

// expected-error @+1 {{a body of one block}}
func.func @branches() {
  cf.br ^next
^next:
  return
}

// -----

func.func @lowered_already(%a: f32) {
  // expected-error @+1 {{is not one of benday's ops}}
  %y = arith.negf %a : f32
  return
}

// -----

// expected-error @+1 {{'f32' is not one of benday's tensor types}}
func.func @scalar(%a: f32) { return }

// -----

// expected-error @+1 {{is not one of benday's tensor types}}
func.func @element(%a: tensor<2xi7>) { return }

// -----

// expected-error @+1 {{is not one of benday's tensor types}}
func.func @encoding(%a: tensor<2xf32, "tiled">) { return }

// -----

func.func @uncountable() {
  // expected-error @+1 {{too many elements}}
  benday.weight "w" : tensor<4294967296x4294967296xf32>
  return
}
