// RUN: benday-opt %s --benday-set-target='target=x86_64-linux-gnu cpu=x86-64-v3' \
// RUN:   --benday-lower-to-llvm | FileCheck %s

// CHECK-LABEL: llvm.func @one_row(
// CHECK: "llvm.x86.avx2.pshuf.b"
func.func @one_row(%w: memref<8xi16>, %x: vector<8xf32>) -> vector<8xf32> {
  %first = arith.constant 0 : index
  %bits = arith.constant dense<16> : vector<8xi32>
  %shorts = vector.load %w[%first] : memref<8xi16>, vector<8xi16>
  %low = arith.extui %shorts : vector<8xi16> to vector<8xi32>
  %high = arith.shli %low, %bits : vector<8xi32>
  %real = arith.bitcast %high : vector<8xi32> to vector<8xf32>
  %y = arith.mulf %real, %x : vector<8xf32>
  return %y : vector<8xf32>
}

// CHECK-LABEL: llvm.func @negative_three_rows(
// CHECK-NOT: pshuf
// CHECK: llvm.return
func.func @negative_three_rows(%w: memref<8xi16>, %x: vector<8xf32>) -> vector<8xf32> {
  %first = arith.constant 0 : index
  %bits = arith.constant dense<16> : vector<8xi32>
  %shorts = vector.load %w[%first] : memref<8xi16>, vector<8xi16>
  %low = arith.extui %shorts : vector<8xi16> to vector<8xi32>
  %high = arith.shli %low, %bits : vector<8xi32>
  %real = arith.bitcast %high : vector<8xi32> to vector<8xf32>
  %a = arith.mulf %real, %x : vector<8xf32>
  %b = arith.mulf %real, %a : vector<8xf32>
  %c = arith.mulf %real, %b : vector<8xf32>
  return %c : vector<8xf32>
}

// CHECK-LABEL: llvm.func @four_lanes(
// CHECK: llvm.shufflevector {{.*}} [0, 4, 1, 5, 2, 6, 3, 7]
func.func @four_lanes(%w: memref<4xi16>) -> vector<4xi32> {
  %first = arith.constant 0 : index
  %bits = arith.constant dense<16> : vector<4xi32>
  %shorts = vector.load %w[%first] : memref<4xi16>, vector<4xi16>
  %low = arith.extui %shorts : vector<4xi16> to vector<4xi32>
  %high = arith.shli %low, %bits : vector<4xi32>
  return %high : vector<4xi32>
}
