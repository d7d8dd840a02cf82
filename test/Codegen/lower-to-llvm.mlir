// RUN: benday-opt %s --benday-lower-to-llvm | FileCheck %s

// CHECK-LABEL: llvm.func @polynomial(
// CHECK-NOT: llvm.call
// CHECK-NOT: llvm.intr.exp
// CHECK: llvm.return
func.func @polynomial(%x: vector<8xf32>) -> vector<8xf32> {
  %a = math.exp %x : vector<8xf32>
  %b = math.erf %a : vector<8xf32>
  return %b : vector<8xf32>
}

// CHECK-LABEL: llvm.func @large_arguments(
// CHECK: llvm.intr.vector.reduce.or
// CHECK: llvm.cond_br
// CHECK: llvm.call @exact.sin.vector8xf32(
func.func @large_arguments(%x: vector<8xf32>) -> vector<8xf32> {
  %y = math.sin %x : vector<8xf32>
  return %y : vector<8xf32>
}

// CHECK-LABEL: llvm.func @negative_no_formula(
// CHECK: llvm.call @erf
func.func @negative_no_formula(%x: f64) -> f64 {
  %y = math.erf %x : f64
  return %y : f64
}

// CHECK-LABEL: llvm.func @integer_division(
// CHECK: llvm.fdiv {{.*}} vector<8xf64>
// CHECK: llvm.sdiv
func.func @integer_division(%a: vector<8xi32>, %b: vector<8xi32>) -> vector<8xi32> {
  %seven = arith.constant dense<7> : vector<8xi32>
  %q = arith.divsi %a, %b : vector<8xi32>
  %by_a_constant = arith.divsi %q, %seven : vector<8xi32>
  return %by_a_constant : vector<8xi32>
}

// CHECK-LABEL: llvm.func @run(%{{.*}}: !llvm.ptr, %{{.*}}: i1) -> i32
// CHECK: llvm.cond_br %{{.*}}, ^[[PASSED:.*]], ^[[FAILED:.*]]
// CHECK: ^[[PASSED]]:
// CHECK-NEXT: llvm.mlir.constant(0 : i32)
// CHECK: ^[[FAILED]]:
// CHECK-NEXT: llvm.mlir.constant(16 : i32)
func.func @run(%context: memref<64xi8>, %ok: i1) {
  cf.assert %ok, "an index is out of range"
  return
}
