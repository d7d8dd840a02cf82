// Formulas of several nodes, which layers and operations share.
#pragma once

#include "../Translation/Tensor.h"

namespace benday::formats::keras {

/// Refuses an axis that the file leaves open.
std::int64_t fixedSize(const Tensor &x, std::int64_t axis);

/// 0, 1, 2 and so on, as int64.
Tensor countTo(GraphWriter &graph, std::int64_t count);
/// The same for each position along an axis of `x`.
Tensor positionsAlong(const Tensor &x, std::int64_t axis);
/// [queries, keys]: how many steps each key lies before each query, along `axis`.
Tensor stepsBetween(const Tensor &query, const Tensor &key, std::int64_t axis);
/// The axes of `indices` take the place of `axis`.
Tensor takeAlong(const Tensor &x, const Tensor &indices, std::int64_t axis);
/// Each element `count` times in a row.
Tensor repeatEach(const Tensor &x, std::int64_t count, std::int64_t axis);
/// Mirrors `x` at its ends, which are repeated. ONNX's Pad does not repeat them.
Tensor padSymmetrically(const Tensor &x, std::int64_t axis, std::int64_t before,
                        std::int64_t after);
/// Adds a last axis of bools. An index outside it marks nothing.
Tensor markIndices(const Tensor &indices, std::int64_t count);
/// For each element, how many of the `bounds` it has reached.
Tensor binIndices(const Tensor &x, const Tensor &bounds);
Tensor runningSum(const Tensor &x, std::int64_t axis, bool isExclusive = false,
                  bool isReversed = false);

/// [A, B, ...] as [A * B, ...].
Tensor foldLeadingAxes(const Tensor &x);
/// Undoes that, with the first two sizes of `like`.
Tensor unfoldLeadingAxes(const Tensor &y, const Tensor &like);

/// NumPy's matmul, for operands of at least two axes.
Tensor batchedProduct(const Tensor &a, const Tensor &b);
/// NumPy's einsum.
Tensor sumOfProducts(std::string equation, const Tensors &factors);
/// The angle of the point (x, y).
Tensor angleOf(const Tensor &y, const Tensor &x);

} // namespace benday::formats::keras
