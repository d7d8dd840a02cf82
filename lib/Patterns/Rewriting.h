#pragma once

#include "benday/Dialect/Tensor.h"
#include "benday/Patterns/Passes.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace benday::patterns {

/// Tries `rewrites`, each a function of an op and a rewriter, once on every op in order.
template <typename... Rewrites>
void rewriteEachOp(Operation *root, Rewrites... rewrites) {
  mlir::RewritePatternSet patterns(root->getContext());
  (patterns.add(rewrites), ...);
  mlir::walkAndApplyPatterns(root, std::move(patterns));
}

inline mlir::LogicalResult replaceWith(Operation *op, Value value,
                                       mlir::PatternRewriter &rewriter) {
  rewriter.replaceOp(op, value);
  return mlir::success();
}

/// Whether every element of `value` is the constant `number`.
inline bool isSplatOf(Value value, int64_t number) {
  mlir::TypedAttr splat = splatOf(value);
  if (auto real = mlir::dyn_cast_or_null<mlir::FloatAttr>(splat))
    return real.getValueAsDouble() == static_cast<double>(number);
  return splat && splat.getType().isSignlessInteger() && !splat.getType().isInteger(1) &&
         mlir::cast<mlir::IntegerAttr>(splat).getInt() == number;
}

/// The other operand of a product with the constant `number`, or null.
inline Value factorBeside(MulOp op, int64_t number) {
  if (isSplatOf(op.getRhs(), number))
    return op.getLhs();
  return isSplatOf(op.getLhs(), number) ? op.getRhs() : nullptr;
}

} // namespace benday::patterns
