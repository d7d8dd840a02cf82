#pragma once

#include "benday/Dialect/Tensor.h"

/// Matrix products and convolutions as sums over a product of two views.
namespace benday::fusion {

/// Gives the terms of the sum. Its operands broadcast against each other.
using Multiply = llvm::function_ref<Tensor(Tensor x, Tensor weights)>;

/// Of `rows`, which is [..., M, K], and `columns`, which is [..., N, K].
Tensor sumOverColumns(Tensor rows, Tensor columns, Multiply multiply);

/// `x` with the padding of a convolution.
Tensor paddedFor(const ConvGeometry &geometry, Tensor x, const Operand &value);

/// The convolution of an input that has its padding already. Given the `width` of a vector, a
/// signal with few channels gets its steps as the lanes.
Tensor sumOverWindows(Tensor x, Tensor weights, const ConvGeometry &geometry, Multiply multiply,
                      std::optional<int64_t> width = {});

/// How many results of `reduce` usually read each element of `factor`.
int64_t readersOf(Value factor, ReduceOp reduce);

/// Makes `groups` and the rest of `axis` two axes.
Tensor splitAxis(Tensor x, int64_t axis, int64_t groups);
/// Makes `axis` and the next one a single axis.
Tensor mergeAxes(Tensor x, int64_t axis);

} // namespace benday::fusion
