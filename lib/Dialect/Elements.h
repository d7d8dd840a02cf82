// Following single elements of small tensors back through the IR.
#pragma once

#include "benday/Dialect/Folding.h"

namespace benday::dialect {

/// One element of a tensor, by its row-major position.
struct Element {
  Value tensor;
  int64_t position = 0;
};

/// Whether its shape is fixed, and it has few enough elements to fold.
bool isSmall(Value value);
/// The element that `element` is a copy of, through all ops that only move data.
Element originOf(Element element);
/// Null unless that is a constant.
mlir::TypedAttr constantAt(Element element);
/// One element of an elementwise op, or null if `valueAt` gives null for an operand.
mlir::TypedAttr computeElement(Operation *op, int64_t position,
                               llvm::function_ref<mlir::TypedAttr(Element)> valueAt);

} // namespace benday::dialect
