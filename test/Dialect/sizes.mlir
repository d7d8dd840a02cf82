// RUN: benday-opt %s --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// A symbol is written with its bound. Formulas are brought into one normal form.
// CHECK-LABEL: @normal_form
func.func @normal_form() {
  // CHECK-NEXT: extent of <2 * n:9 + 1>
  benday.extent of <1 + n:9 * 3 - n:9> : tensor<i64>
  // CHECK-NEXT: extent of <2 * m:5 * n:9>
  benday.extent of <n:9 * m:5 + m:5 * n:9> : tensor<i64>
  // CHECK-NEXT: extent of <2 * n:9 + 1>
  benday.extent of <floordiv(4 * n:9 + 3, 2)> : tensor<i64>
  // CHECK-NEXT: extent of <floordiv(n:99, 6)>
  benday.extent of <floordiv(floordiv(n:99, 2), 3)> : tensor<i64>
  // Bounds decide what they can.
  // CHECK-NEXT: extent of <n:9>
  benday.extent of <min(n:9, 20) + floordiv(m:5, 6)> : tensor<i64>
  // CHECK-NEXT: extent of <"two words":4>
  benday.extent of <"two words":4> : tensor<i64>
  return
}

// -----

// Equal types mean equal shapes.
func.func @same(%a: tensor<?xf32, #benday.sizes<n:8 + n:8>>, %b: tensor<?xf32, #benday.sizes<2 * n:8>>) {
  benday.add %a, %b : tensor<?xf32, #benday.sizes<n:8 * 2>>
  return
}

// -----

// expected-note @+1 {{prior use here}}
func.func @different(%a: tensor<?xf32, #benday.sizes<n:8>>, %b: tensor<?xf32, #benday.sizes<m:8>>) {
  // expected-error @+1 {{expects different type than prior uses}}
  benday.add %a, %b : tensor<?xf32, #benday.sizes<n:8>>
  return
}

// -----

// expected-error @+1 {{one formula with symbols for each '?'}}
func.func private @too_few(tensor<?x?xf32, #benday.sizes<n:8>>)

// -----

// expected-error @+1 {{one formula with symbols for each '?'}}
func.func private @fixed(tensor<?xf32, #benday.sizes<n:8 - n:8 + 2>>)

// -----

// expected-error @+1 {{floordiv(size, positive integer)}}
func.func private @by_zero(tensor<?xf32, #benday.sizes<floordiv(n:8, 0)>>)

// -----

// expected-error @+1 {{a bound cannot be negative}}
func.func private @negative(tensor<?xf32, #benday.sizes<n:-1>>)
