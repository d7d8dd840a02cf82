// DEFINE: %{placed} = benday-opt %s --benday-fuse --benday-lower-to-linalg
// RUN: %{placed} --benday-plan-memory | FileCheck %s --check-prefix=SHARED
// RUN: %{placed} --benday-plan-memory --benday-split-off-prepare | FileCheck %s --check-prefix=SPLIT
// RUN: not %{placed} --benday-split-off-prepare 2>&1 | FileCheck %s --check-prefix=EARLY

// A state that another program has laid out stays there, and this one's own come after all of those.
// SHARED: memref.global {{.*}}benday.offset = 512 {{.*}}benday.state = "theirs"
// SHARED: memref.global {{.*}}benday.offset = 1024 {{.*}}benday.state = "ours"

// SPLIT: module @prepare {
// SPLIT: func.func private @[[ONCE:once_[0-9]+]]
// SPLIT: func.func @run(
// SPLIT: call @[[ONCE]]
// SPLIT: func.func @run(
// SPLIT-NOT: @once

// EARLY: error: {{.*}}--benday-plan-memory first
module attributes {benday.shared_states = {theirs = 512}, benday.shared_bytes = 1024} {
  func.func @main() {
    %theirs = benday.state "theirs" : tensor<100xf32>
    %ours = benday.state "ours" : tensor<100xf32>
    %w = benday.weight "w" : tensor<100xf32>
    %constant = benday.exp %w : tensor<100xf32>
    %next = benday.add %theirs, %constant : tensor<100xf32>
    benday.update %ours, %next : tensor<100xf32>
    return
  }
}
