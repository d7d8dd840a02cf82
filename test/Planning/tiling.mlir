// DEFINE: %{plan} = benday-opt %s --split-input-file --benday-decompose --cse --benday-fuse
// RUN: %{plan} --benday-lower-to-linalg | FileCheck %s
// RUN: %{plan} --benday-lower-to-linalg='vector-bytes=64 registers=32 threads=2' \
// RUN:   | FileCheck %s --check-prefix=WIDE
// RUN: %{plan} --benday-lower-to-linalg=unrolled-steps=4 | FileCheck %s --check-prefix=UNROLLED

// Weights are packed once, into panels as wide as the tile.
// CHECK: (d0 floordiv 16, d2, d0 mod 16)
// CHECK-LABEL: func.func @prepare(
// CHECK: call @once
// CHECK: #plan.schedule<tile = [16, 6, 1], lanes = 0, width = 8, panels_ahead = 1>
// WIDE-LABEL: func.func @prepare(
// WIDE: width = 16{{.*}}parts = 2
// UNROLLED: tile = [16, 6, 4]
func.func @many_rows(%x: tensor<120x256xf32>) -> tensor<120x128xf32> {
  %w = benday.weight "w" : tensor<256x128xf32>
  %y = benday.matmul %x, %w : (tensor<120x256xf32>, tensor<256x128xf32>) -> tensor<120x128xf32>
  return %y : tensor<120x128xf32>
}

// -----

// Two vectors alone would wait on each other, so four sets of sums take turns.
// CHECK-LABEL: func.func @prepare(
// CHECK: tile = [16, 4], lanes = 0, width = 8, chains = 4
// WIDE-LABEL: func.func @prepare(
// WIDE-NOT: parts =
func.func @one_short_row(%x: tensor<1x256xf32>) -> tensor<1x16xf32> {
  %w = benday.weight "w" : tensor<256x16xf32>
  %y = benday.matmul %x, %w : (tensor<1x256xf32>, tensor<256x16xf32>) -> tensor<1x16xf32>
  return %y : tensor<1x16xf32>
}

// -----

// With one column, vectors run along the sum.
// CHECK-LABEL: func.func @prepare(
// CHECK: iterator_types = ["parallel", "reduction"]{{.*}}lanes = 1,
// WIDE-LABEL: func.func @prepare(
func.func @one_column(%x: tensor<100x256xf32>) -> tensor<100x1xf32> {
  %w = benday.weight "w" : tensor<256x1xf32>
  %y = benday.matmul %x, %w : (tensor<100x256xf32>, tensor<256x1xf32>) -> tensor<100x1xf32>
  return %y : tensor<100x1xf32>
}

// -----

// Weights that outgrow half the cache are read a panel at a time: the lanes are the outer loop.
// CHECK-LABEL: func.func @prepare(
// CHECK: lanes = 0, width = 8, panels_ahead = 1
// WIDE-LABEL: func.func @prepare(
func.func @large_weights(%x: tensor<600x256xf32>) -> tensor<600x272xf32> {
  %w = benday.weight "w" : tensor<256x272xf32>
  %y = benday.matmul %x, %w : (tensor<600x256xf32>, tensor<256x272xf32>) -> tensor<600x272xf32>
  return %y : tensor<600x272xf32>
}

// -----

// One tile of rows reads them as one stream, which needs no help.
// CHECK-LABEL: func.func @prepare(
// CHECK: lanes = 0, width = 8>
// WIDE-LABEL: func.func @prepare(
func.func @negative_few_rows(%x: tensor<4x256xf32>) -> tensor<4x272xf32> {
  %w = benday.weight "w" : tensor<256x272xf32>
  %y = benday.matmul %x, %w : (tensor<4x256xf32>, tensor<256x272xf32>) -> tensor<4x272xf32>
  return %y : tensor<4x272xf32>
}

// -----

// With 16 columns less, the weights of 600 rows fit half of it, and stay there while the rows pass once.
// CHECK-LABEL: func.func @prepare(
// CHECK: lanes = 1,
// WIDE-LABEL: func.func @prepare(
func.func @negative_weights_that_fit(%x: tensor<600x256xf32>) -> tensor<600x256xf32> {
  %w = benday.weight "w" : tensor<256x256xf32>
  %y = benday.matmul %x, %w : (tensor<600x256xf32>, tensor<256x256xf32>) -> tensor<600x256xf32>
  return %y : tensor<600x256xf32>
}

// -----

// CHECK-LABEL: func.func @prepare(
// CHECK: tile = [8, 8]
// WIDE-LABEL: func.func @prepare(
func.func @transpose_in_squares(%x: tensor<64x32xf32>) -> tensor<32x64xf32> {
  %y = benday.transpose %x [1, 0] : tensor<64x32xf32> -> tensor<32x64xf32>
  return %y : tensor<32x64xf32>
}

// -----

// A short sum is unrolled only where the tile leaves registers to spare.
// CHECK-LABEL: func.func @prepare(
// CHECK: tile = [6, 16, 1]
// CHECK: tile = [16, 3]
// WIDE-LABEL: func.func @prepare(
func.func @short_sum(%many: tensor<120x3xf32>, %one: tensor<1x3xf32>) -> (tensor<120x16xf32>, tensor<1x16xf32>) {
  %w = benday.weight "w" : tensor<3x16xf32>
  %a = benday.matmul %many, %w : (tensor<120x3xf32>, tensor<3x16xf32>) -> tensor<120x16xf32>
  %b = benday.matmul %one, %w : (tensor<1x3xf32>, tensor<3x16xf32>) -> tensor<1x16xf32>
  return %a, %b : tensor<120x16xf32>, tensor<1x16xf32>
}

// -----

// Three rows would leave most registers idle, so the tile takes in a second short axis.
// CHECK-LABEL: func.func @prepare(
// CHECK: tile = [{{.*}}3, 3
// WIDE-LABEL: func.func @prepare(
func.func @short_rows(%x: tensor<3x4x200xf32>) -> tensor<3x3x8xf32> {
  %w = benday.weight "w" : tensor<200x8xf32>
  %all = benday.broadcast %w : tensor<200x8xf32> -> tensor<3x200x8xf32>
  %some = benday.slice %x starts [0, 0, 0] steps [1, 1, 1] : tensor<3x4x200xf32> -> tensor<3x3x200xf32>
  %y = benday.matmul %some, %all : (tensor<3x3x200xf32>, tensor<3x200x8xf32>) -> tensor<3x3x8xf32>
  return %y : tensor<3x3x8xf32>
}

// -----

// A step's weights outgrow the cache, so every other step starts with those that were read last.
// CHECK-LABEL: func.func @prepare(
// CHECK: alternates = 1
// WIDE-LABEL: func.func @prepare(
func.func @alternating(%h: tensor<6x512xf32>, %xs: tensor<9x6x512xf32>) -> tensor<6x512xf32> {
  %w = benday.weight "w" : tensor<512x512xf32>
  %last = benday.scan states(%h) sequences(%xs) : (tensor<6x512xf32>, tensor<9x6x512xf32>) -> tensor<6x512xf32> {
  ^bb0(%state: tensor<6x512xf32>, %x: tensor<6x512xf32>):
    %recalled = benday.matmul %state, %w : (tensor<6x512xf32>, tensor<512x512xf32>) -> tensor<6x512xf32>
    %next = benday.add %recalled, %x : tensor<6x512xf32>
    benday.yield %next : tensor<6x512xf32>
  }
  return %last : tensor<6x512xf32>
}
