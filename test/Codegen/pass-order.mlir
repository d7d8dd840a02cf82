// A pass that comes too early or too late says so.
// DEFINE: %{lowered} = benday-opt %s --benday-fuse --benday-lower-to-linalg
// RUN: %{lowered} --benday-plan-memory --benday-vectorize --benday-lower-to-llvm | FileCheck %s
// RUN: not benday-opt %s --benday-plan-memory 2>&1 | FileCheck %s --check-prefix=LOWER
// RUN: not benday-opt %s --benday-lower-to-llvm 2>&1 | FileCheck %s --check-prefix=LOWER
// RUN: not %{lowered} --benday-vectorize --benday-lower-to-llvm 2>&1 | FileCheck %s --check-prefix=PLAN
// RUN: not %{lowered} --benday-plan-memory --benday-lower-to-llvm 2>&1 | FileCheck %s --check-prefix=VECTORIZE
// RUN: not %{lowered} --benday-plan-memory --benday-plan-memory 2>&1 | FileCheck %s --check-prefix=TWICE
// RUN: not %{lowered} --benday-sink-views 2>&1 | FileCheck %s --check-prefix=LATE
// RUN: not benday-opt %s --benday-winograd=vector-bytes=0 2>&1 | FileCheck %s --check-prefix=OPTION
// RUN: not %{lowered}=vector-bytes=2 2>&1 | FileCheck %s --check-prefix=OPTION
// RUN: not %{lowered}=threads=0 2>&1 | FileCheck %s --check-prefix=COUNT

// CHECK: llvm.func @run(
// LOWER: error: {{.*}}--benday-lower-to-linalg first
// PLAN: error: {{.*}}--benday-plan-memory first
// VECTORIZE: error: {{.*}}--benday-vectorize first
// TWICE: error: has its memory planned already
// LATE: error: {{.*}}run this pass before --benday-lower-to-linalg
// OPTION: error: {{.*}}give a power of two
// COUNT: error: {{.*}}should be positive
func.func @main(%x: tensor<100xf32>) -> tensor<100xf32> {
  %w = benday.weight "w" : tensor<100xf32>
  %y = benday.add %x, %w : tensor<100xf32>
  return %y : tensor<100xf32>
}
