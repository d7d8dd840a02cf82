#pragma once

#include "benday/Dialect/Folding.h"
#include "benday/Dialect/Tensor.h"

namespace benday::dialect {

/// The result of the new `op`, or the constant that it folds to.
Tensor folded(Builder &builder, Operation *op);

void requireSameType(Tensor a, Tensor b);
void requireFloat(Tensor x);

/// Creates an op whose result has the element type of `like`.
template <typename Op, typename... Arguments>
Tensor createLike(Tensor like, const Sizes &shape, Arguments &&...arguments) {
  auto type = tensorType(shape, elementTypeOf(like.value()));
  Builder &builder = like.builder();
  return folded(builder, builder.create<Op>(type, std::forward<Arguments>(arguments)...));
}

} // namespace benday::dialect
