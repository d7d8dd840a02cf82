// Evaluation of the small integer tensors that models compute their shapes with.
#pragma once

#include "benday/Dialect/Ops.h"

namespace benday {

/// Constants with more elements are weights, and are computed by compiled code.
inline constexpr int64_t kMaxFoldedElements = 64;

/// The result of `op`, if it is small and follows from constants; otherwise null.
mlir::DenseElementsAttr foldToConstant(Operation *op);

/// The elements of a small integer tensor, if each is a constant or a size of some tensor.
std::optional<Sizes> traceSizes(Value value);

mlir::DenseElementsAttr attributeOf(const Array &array, mlir::MLIRContext *context);
Array arrayOf(mlir::DenseElementsAttr attribute);

} // namespace benday
