// RUN: benday-opt %s --benday-set-target=target=wasm32 --benday-lower-to-llvm \
// RUN:   | FileCheck %s --check-prefix=NARROW
// RUN: benday-opt %s --benday-set-target=target=x86_64-linux-gnu --benday-lower-to-llvm \
// RUN:   | FileCheck %s --implicit-check-not=llvm.intr

// 2^32 + 1 must not become the valid index 1.
// CHECK-LABEL: llvm.func @from_data(
// NARROW-LABEL: llvm.func @from_data(
// NARROW: %[[ABOVE:.*]] = llvm.intr.smax(
// NARROW: %[[WITHIN:.*]] = llvm.intr.smin(%[[ABOVE]],
// NARROW: llvm.trunc %[[WITHIN]] : i64 to i32
func.func @from_data(%number: i64) -> index {
  %index = arith.index_cast %number : i64 to index
  return %index : index
}
