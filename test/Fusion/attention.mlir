// RUN: benday-opt %s --benday-attention --benday-prune | FileCheck %s

// Three blocks of 64 queries follow 8 earlier keys.
// CHECK-LABEL: @masked(
// CHECK: benday.if
// CHECK: benday.matmul {{.*}} -> tensor<64x72xf32>
// CHECK: benday.matmul {{.*}} -> tensor<64x136xf32>
// CHECK: benday.matmul {{.*}} -> tensor<64x200xf32>
// CHECK: benday.concat
// CHECK: benday.matmul {{.*}} -> tensor<192x200xf32>
func.func @masked(%q: tensor<192x8xf32>, %k: tensor<8x200xf32>, %v: tensor<200x8xf32>,
                  %mask: tensor<192x200xf32>) -> tensor<192x8xf32> {
  %s = benday.matmul %q, %k : (tensor<192x8xf32>, tensor<8x200xf32>) -> tensor<192x200xf32>
  %t = benday.add %s, %mask : tensor<192x200xf32>
  %p = benday.softmax %t [1] : tensor<192x200xf32>
  %y = benday.matmul %p, %v : (tensor<192x200xf32>, tensor<200x8xf32>) -> tensor<192x8xf32>
  return %y : tensor<192x8xf32>
}

// A mask that is the same for all queries cannot be causal. The division comes last all the same.
// CHECK-LABEL: @padding(
// CHECK-NOT: benday.if
// CHECK: %[[POWERS:.*]] = benday.exp
// CHECK: benday.matmul %[[POWERS]], %arg2
// CHECK: benday.mul {{.*}} : tensor<192x8xf32>
func.func @padding(%q: tensor<192x8xf32>, %k: tensor<8x200xf32>, %v: tensor<200x8xf32>,
                   %keys: tensor<200xf32>) -> tensor<192x8xf32> {
  %s = benday.matmul %q, %k : (tensor<192x8xf32>, tensor<8x200xf32>) -> tensor<192x200xf32>
  %mask = benday.broadcast %keys : tensor<200xf32> -> tensor<192x200xf32>
  %t = benday.add %s, %mask : tensor<192x200xf32>
  %p = benday.softmax %t [1] : tensor<192x200xf32>
  %y = benday.matmul %p, %v : (tensor<192x200xf32>, tensor<200x8xf32>) -> tensor<192x8xf32>
  return %y : tensor<192x8xf32>
}

// CHECK-LABEL: @negative_weights_are_returned(
// CHECK: benday.softmax
// CHECK-NOT: benday.exp
func.func @negative_weights_are_returned(%q: tensor<9x8xf32>, %k: tensor<8x20xf32>,
                                         %v: tensor<20x8xf32>) -> (tensor<9x8xf32>, tensor<9x20xf32>) {
  %s = benday.matmul %q, %k : (tensor<9x8xf32>, tensor<8x20xf32>) -> tensor<9x20xf32>
  %p = benday.softmax %s [1] : tensor<9x20xf32>
  %y = benday.matmul %p, %v : (tensor<9x20xf32>, tensor<20x8xf32>) -> tensor<9x8xf32>
  return %y, %p : tensor<9x8xf32>, tensor<9x20xf32>
}

// The first block of keys takes those that are left over.
// CHECK-LABEL: @many_keys(
// CHECK: benday.matmul {{.*}} -> tensor<64x476xf32>
// CHECK: benday.scan {{.*}} tensor<2x8x512xf32>, tensor<2x512x8xf32>
// CHECK: benday.matmul {{.*}} -> tensor<64x512xf32>
// CHECK-NOT: tensor<64x1500xf32>
func.func @many_keys(%q: tensor<64x8xf32>, %k: tensor<8x1500xf32>, %v: tensor<1500x8xf32>) -> tensor<64x8xf32> {
  %s = benday.matmul %q, %k : (tensor<64x8xf32>, tensor<8x1500xf32>) -> tensor<64x1500xf32>
  %p = benday.softmax %s [1] : tensor<64x1500xf32>
  %y = benday.matmul %p, %v : (tensor<64x1500xf32>, tensor<1500x8xf32>) -> tensor<64x8xf32>
  return %y : tensor<64x8xf32>
}

// The scores of one query are fewer than the numbers of its keys.
// CHECK-LABEL: @negative_one_query(
// CHECK-NOT: benday.scan
func.func @negative_one_query(%q: tensor<1x8xf32>, %k: tensor<8x1500xf32>, %v: tensor<1500x8xf32>) -> tensor<1x8xf32> {
  %s = benday.matmul %q, %k : (tensor<1x8xf32>, tensor<8x1500xf32>) -> tensor<1x1500xf32>
  %p = benday.softmax %s [1] : tensor<1x1500xf32>
  %y = benday.matmul %p, %v : (tensor<1x1500xf32>, tensor<1500x8xf32>) -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}
