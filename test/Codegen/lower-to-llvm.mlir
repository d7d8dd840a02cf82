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

// CHECK-LABEL: llvm.func @negative_float64(
// CHECK: llvm.intr.exp
// CHECK: llvm.call @erf
func.func @negative_float64(%x: f64) -> f64 {
  %a = math.exp %x : f64
  %b = math.erf %a : f64
  return %b : f64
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
