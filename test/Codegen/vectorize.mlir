// DEFINE: %{plan} = benday-opt %s --split-input-file --benday-decompose --cse --benday-fuse
// RUN: %{plan} --benday-lower-to-linalg --benday-vectorize | FileCheck %s --implicit-check-not=linalg.
// RUN: %{plan} --benday-lower-to-linalg=threads=2 --benday-vectorize | FileCheck %s --check-prefix=THREADS

// A step loads two vectors and six scalars for twelve FMAs. The activation runs on the registers.
// CHECK-LABEL: func.func private @kernel
// CHECK: scf.for {{.*}} iter_args
// CHECK-COUNT-2: vector.load
// CHECK-NOT: vector.load
// CHECK-COUNT-11: vector.fma {{.*}} : vector<8xf32>
// CHECK-NEXT: scf.yield
// CHECK-NOT: .load
// CHECK-COUNT-12: math.tanh {{.*}} : vector<8xf32>
// THREADS-LABEL: func.func @run(
// THREADS: scf.parallel (%[[PART:.*]]) =
// THREADS-NEXT: call @kernel{{.*}}, %[[PART]])
func.func @tile(%x: tensor<120x256xf32>) -> tensor<120x128xf32> {
  %w = benday.weight "w" : tensor<256x128xf32>
  %sum = benday.matmul %x, %w : (tensor<120x256xf32>, tensor<256x128xf32>) -> tensor<120x128xf32>
  %y = benday.tanh %sum : tensor<120x128xf32>
  return %y : tensor<120x128xf32>
}

// -----

// The last three elements are moved as three, and computed as a whole vector.
// CHECK-LABEL: func.func private @kernel
// CHECK: vector.load {{.*}} vector<3xf32>
// CHECK: math.exp {{.*}} : vector<8xf32>
// CHECK: vector.store {{.*}} vector<3xf32>
// THREADS-LABEL: func.func @run(
// THREADS-NOT: scf.parallel
func.func @edge(%x: tensor<19xf32>) -> tensor<19xf32> {
  %y = benday.exp %x : tensor<19xf32>
  return %y : tensor<19xf32>
}

// -----

// A row of a table is read as vectors, since its index is the same in every lane.
// CHECK-LABEL: func.func private @kernel
// CHECK: vector.load
// CHECK-NOT: vector.insert
// THREADS-LABEL: func.func @run(
func.func @gather_rows(%table: tensor<50x32xf32>, %rows: tensor<5x1xi64>) -> tensor<5x32xf32> {
  %indices = benday.broadcast %rows : tensor<5x1xi64> -> tensor<5x32xi64>
  %y = benday.gather %table[%indices] axis 0 : (tensor<50x32xf32>, tensor<5x32xi64>) -> tensor<5x32xf32>
  return %y : tensor<5x32xf32>
}

// -----

// A long sum starts from zero after each 1,024 terms, and the short sums are added up.
// CHECK-LABEL: func.func private @kernel
// CHECK: scf.for {{.*}} step %c1024{{.*}} iter_args(%[[TOTAL:[a-z0-9]*]] =
// CHECK: %[[SHORT:[0-9]*]]:{{.*}} = scf.for {{.*}} iter_args(%{{[a-z0-9]*}} = %{{[^a]}}
// CHECK: vector.fma
// CHECK: arith.addf %[[TOTAL]], %[[SHORT]]#0
// THREADS-LABEL: func.func @run(
func.func @long_sum(%x: tensor<1x5000xf32>) -> tensor<1x64xf32> {
  %w = benday.weight "w" : tensor<5000x64xf32>
  %y = benday.matmul %x, %w : (tensor<1x5000xf32>, tensor<5000x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}
