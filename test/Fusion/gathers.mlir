// RUN: benday-opt %s --benday-decompose --benday-prune --benday-fuse | FileCheck %s

// The kernel adds the indices, so no table holds one for each result.
// CHECK-LABEL: @rows_and_columns(
// CHECK: %[[PLACES:.*]] = benday.add {{.*}} : tensor<9x10xi64>
// CHECK-NEXT: benday.gather {{.*}}[%[[PLACES]]] axis 1 : (tensor<1x600xf32>,
// CHECK-NOT: benday.gather
func.func @rows_and_columns(%x: tensor<20x30xf32>) -> tensor<9x10xf32> {
  %rows = benday.weight "rows" : tensor<9x1xi64>
  %columns = benday.weight "columns" : tensor<10xi64>
  %i = benday.broadcast %rows : tensor<9x1xi64> -> tensor<9x30xi64>
  %j = benday.broadcast %columns : tensor<10xi64> -> tensor<9x10xi64>
  %some = benday.gather %x[%i] axis 0 : (tensor<20x30xf32>, tensor<9x30xi64>) -> tensor<9x30xf32>
  %y = benday.gather %some[%j] axis 1 : (tensor<9x30xf32>, tensor<9x10xi64>) -> tensor<9x10xf32>
  return %y : tensor<9x10xf32>
}

// CHECK-LABEL: @a_third_of_each_row(
// CHECK: benday.slice %arg0
// CHECK: benday.gather {{.*}} -> tensor<9x10xf32>
func.func @a_third_of_each_row(%x: tensor<20x30xf32>, %rows: tensor<9x1xi64>) -> tensor<9x10xf32> {
  %i = benday.broadcast %rows : tensor<9x1xi64> -> tensor<9x30xi64>
  %some = benday.gather %x[%i] axis 0 : (tensor<20x30xf32>, tensor<9x30xi64>) -> tensor<9x30xf32>
  %y = benday.slice %some starts [0, 1] steps [1, 3] : tensor<9x30xf32> -> tensor<9x10xf32>
  return %y : tensor<9x10xf32>
}

// CHECK-LABEL: @negative_most_of_each_row(
// CHECK: benday.gather {{.*}} -> tensor<9x30xf32>
func.func @negative_most_of_each_row(%x: tensor<20x30xf32>, %rows: tensor<9x1xi64>) -> tensor<9x16xf32> {
  %i = benday.broadcast %rows : tensor<9x1xi64> -> tensor<9x30xi64>
  %some = benday.gather %x[%i] axis 0 : (tensor<20x30xf32>, tensor<9x30xi64>) -> tensor<9x30xf32>
  %y = benday.slice %some starts [0, 1] steps [1, 1] : tensor<9x30xf32> -> tensor<9x16xf32>
  return %y : tensor<9x16xf32>
}
