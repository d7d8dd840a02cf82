#include "Skipping.h"

namespace benday::autodiff {

Tensor areFinite(ArrayRef<Tensor> tensors) {
  // A maximum passes NaN on, and unlike a sum it cannot overflow.
  Tensor all;
  for (Tensor x : tensors) {
    Tensor isFinite = reduce(Combiner::Max, abs(x), axisRange(0, x.rank())) < INFINITY;
    all = all ? all & isFinite : isFinite;
  }
  return all;
}

void updateOnlyIf(Tensor condition, UpdateOp update) {
  Builder &builder = condition.builder();
  Tensor next =
      select(condition, Tensor(builder, update.getValue()), Tensor(builder, update.getState()));
  update.getValueMutable().assign(next.value());
  update->moveBefore(builder.getBlock(), builder.getInsertionPoint());
}

} // namespace benday::autodiff
