// DEFINE: %{plan} = benday-opt %s --split-input-file --benday-decompose --cse --benday-fuse
// RUN: %{plan} --benday-lower-to-linalg | FileCheck %s
// RUN: %{plan} --benday-lower-to-linalg=threads=2 | FileCheck %s --check-prefix=THREADS

// The 8 MiB of scores never exist at once: a head's are written, normalised and used up in turn.
// CHECK-LABEL: func.func @run(
// CHECK-NOT: memref<8388608xi8>
// CHECK: scf.for
// CHECK: memref.alloc() : memref<262144xi8>
// CHECK-NOT: memref<8388608xi8>
// THREADS-LABEL: func.func @run(
// THREADS: scf.parallel
// THREADS: scf.for
// THREADS-NOT: parts =
func.func @attention(%q: tensor<32x256x16xf32>, %k: tensor<32x16x256xf32>, %v: tensor<32x256x16xf32>)
    -> tensor<32x256x16xf32> {
  %scores = benday.matmul %q, %k : (tensor<32x256x16xf32>, tensor<32x16x256xf32>) -> tensor<32x256x256xf32>
  %shares = benday.softmax %scores [2] : tensor<32x256x256xf32>
  %y = benday.matmul %shares, %v : (tensor<32x256x256xf32>, tensor<32x256x16xf32>) -> tensor<32x256x16xf32>
  return %y : tensor<32x256x16xf32>
}

// -----

// Neighbouring windows overlap, so a band would read what the next one writes to the caller.
// CHECK-LABEL: func.func @run(
// CHECK-NOT: scf.for
// THREADS-LABEL: func.func @run(
func.func @negative_overlap(%x: tensor<1024x1024xf32>) -> (tensor<1022x1022xf32>, tensor<1024x1024xf32>) {
  %powers = benday.exp %x : tensor<1024x1024xf32>
  %y = benday.pool sum %powers [3, 3] strides [1, 1] dilations [1, 1] : tensor<1024x1024xf32> -> tensor<1022x1022xf32>
  return %y, %powers : tensor<1022x1022xf32>, tensor<1024x1024xf32>
}

// -----

// CHECK-LABEL: func.func @run(
// CHECK-NOT: scf.for
// THREADS-LABEL: func.func @run(
func.func @negative_fits_the_cache(%x: tensor<64x256xf32>) -> tensor<64x256xf32> {
  %y = benday.softmax %x [1] : tensor<64x256xf32>
  return %y : tensor<64x256xf32>
}

// -----

// The last band of a run-time size may be short, so its height is a symbol of the loop.
// CHECK-LABEL: func.func @run(
// CHECK: scf.for
// CHECK: arith.minsi
// CHECK: memref.alloc() : memref<{{......}}xi8>
// CHECK: benday.defines
// THREADS-LABEL: func.func @run(
!rows = tensor<?x1024xf32, #benday.sizes<rows:4096>>
func.func @along_a_run_time_size(%x: !rows) -> !rows {
  %y = benday.softmax %x [1] : !rows
  return %y : !rows
}

// -----

// So may that of a prime number of rows, whose only even bands would be single rows.
// CHECK-LABEL: func.func @run(
// CHECK: scf.for
// CHECK: arith.minsi
// THREADS-LABEL: func.func @run(
// THREADS: scf.parallel
func.func @along_a_prime(%x: tensor<4099x1024xf32>) -> tensor<4099x1024xf32> {
  %y = benday.softmax %x [1] : tensor<4099x1024xf32>
  return %y : tensor<4099x1024xf32>
}
