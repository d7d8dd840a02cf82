// Operators that put elements in order.

#include "Operators.h"

namespace benday::importing {

static Tensors topK(Node &n) {
  int64_t axis = n.attr("axis", -1);
  Sizes k = n.opset() < 10 ? Sizes(n.attr<int64_t>("k")) : n.counts(1, n.input(0).size(axis));
  if (k.size() != 1)
    refuse("input 1 has ", k.size(), " elements but should have one");
  n.ignore("sorted");
  Tensor indices = indicesOfBest(n.attr("largest", 1) ? Combiner::Max : Combiner::Min, n.input(0),
                                 axis, k.front());
  return {gather(n.input(0), indices, axis), indices};
}

static Tensors sortAlongAxis(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.attr("axis", -1);
  Tensor indices =
      indicesOfBest(n.attr("descending", 0) ? Combiner::Max : Combiner::Min, x, axis, x.size(axis));
  return {gather(x, indices, axis), cast(indices, DType::Int32)};
}

static Tensors lowerMedian(Node &n) {
  Tensor x = n.input(0);
  Ints axes = normalizeAxes(n.attr("axes", axisRange(0, x.rank())), x.rank());
  Size count = product(permute(x.shape(), axes));
  if (count == 0)
    refuse("the axes are empty, so they have no median");
  Tensor rows = reshape(transpose(x, join({dropAxes(axisRange(0, x.rank()), axes), axes})),
                        join({dropAxes(x.shape(), axes), count}));
  Tensor index = narrow(indicesOfBest(Combiner::Min, rows, -1, ceilDiv(count, 2)), -1, -1, 1);
  // As in every reduction, a NaN among the elements is the result.
  if (x.isFloat())
    index = select(reduceKeepingAxes(Combiner::Max, isNaN(rows), -1),
                   indexOfExtreme(Combiner::Max, rows, -1), index);
  Sizes shape = n.attr("keepdims", 1) ? setAxes(x.shape(), axes, 1) : dropAxes(x.shape(), axes);
  return {reshape(gather(rows, index, -1), shape), reshape(cast(index, DType::Int32), shape)};
}

static Tensor bucketize(Node &n) {
  Tensor x = unsqueeze(n.input(0), -1), bounds = n.input(1);
  requireRank(bounds, 1, 1);
  if (x.dtype() != bounds.dtype()) {
    x = cast(x, DType::Float64);
    bounds = cast(bounds, DType::Float64);
  }
  // Negated, so that NaN passes every boundary.
  Tensor isPassed = ~(n.attr("right", 0) ? x < bounds : x <= bounds);
  return sum(cast(isPassed, DType::Int32), -1);
}

void addRankingOperators(OperatorTable &ops) {
  ops.add("TopK", 1, topK);
  ops.addGraphcore("Sort", sortAlongAxis);
  ops.addGraphcore("ReduceMedian", lowerMedian);
  ops.addGraphcore("Bucketize", bucketize);
}

} // namespace benday::importing
