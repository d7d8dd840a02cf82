// RUN: benday-opt %s --benday-set-target='target=x86_64-linux-gnu cpu=alderlake' \
// RUN:   --benday-lower-to-llvm | FileCheck %s --check-prefixes=CHECK,VNNI
// RUN: benday-opt %s --benday-set-target='target=x86_64-linux-gnu cpu=x86-64-v3' \
// RUN:   --benday-lower-to-llvm | FileCheck %s --check-prefixes=CHECK,AVX2

// A vector that is too long for the instruction is cut. A unit without one computes it plainly.
// CHECK-LABEL: llvm.func @bytes(
// VNNI-COUNT-2: "llvm.x86.avx512.vpdpbusd.256"
// AVX2-COUNT-4: llvm.mul
func.func @bytes(%x: vector<16xi32>, %w: vector<16xi32>, %total: vector<16xi32>) -> vector<16xi32> {
  %y = plan.add_dot 4 unsigned %x, %w to %total : vector<16xi32>, vector<16xi32> -> vector<16xi32>
  return %y : vector<16xi32>
}

// CHECK-LABEL: llvm.func @shorts_by_bytes(
// CHECK: llvm.sext {{.*}} : vector<16xi8> to vector<16xi16>
// VNNI: "llvm.x86.avx512.vpdpwssd.256"
// AVX2: "llvm.x86.avx2.pmadd.wd"
// AVX2-NEXT: llvm.add
func.func @shorts_by_bytes(%x: vector<8xi32>, %w: vector<8xi16>, %total: vector<8xi32>) -> vector<8xi32> {
  %y = plan.add_dot 2 %x, %w to %total : vector<8xi32>, vector<8xi16> -> vector<8xi32>
  return %y : vector<8xi32>
}

// `@prepare` has only scalars, and so runs on any host.
// CHECK-LABEL: llvm.func @negative_scalar(
// CHECK-NOT: llvm.call_intrinsic
// CHECK: llvm.return
func.func @negative_scalar(%x: i32, %w: i32, %total: i32) -> i32 {
  %y = plan.add_dot 4 unsigned %x, %w to %total : i32, i32 -> i32
  return %y : i32
}
