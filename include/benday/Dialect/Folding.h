// Evaluation of the small integer tensors that models compute their shapes with.
#pragma once

#include "benday/Dialect/Ops.h"

namespace benday {

/// Constants with more elements are weights, and are computed by compiled code.
inline constexpr int64_t kMaxFoldedElements = 64;

/// The result of `op`, if it is small and follows from constants; otherwise null.
mlir::DenseElementsAttr foldToConstant(Operation *op);

/// The elements of a small integer tensor as formulas, where they follow from constants and sizes.
SmallVector<std::optional<Size>> traceEachSize(Value value);
/// The same, if all of them do.
std::optional<Sizes> traceSizes(Value value);
/// `to - from` for two integer scalars, if it seems to be one number whatever they follow from.
/// That is a guess, which takes those for not negative, so a call must check it.
std::optional<int64_t> traceDistance(Value from, Value to);

mlir::DenseElementsAttr attributeOf(const Array &array, mlir::MLIRContext *context);
Array arrayOf(mlir::DenseElementsAttr attribute);

} // namespace benday
