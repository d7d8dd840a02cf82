// Operators that combine, rank or accumulate the elements along axes.

#include "Operators.h"

namespace benday {

Tensor indexOfExtreme(Combiner combiner, Tensor x, int64_t axis, bool last) {
  Tensor isExtreme = equal(x, reduceKeepingAxes(combiner, x, axis));
  if (x.isFloat())
    isExtreme = isExtreme | isNaN(x);
  return reduceKeepingAxes(last ? Combiner::Max : Combiner::Min,
                           select(isExtreme, indexAlong(x, axis), last ? -1 : INT64_MAX), axis);
}

static Tensor euclideanNorm(Tensor x, IntsRef axes) {
  Tensor squares = sum(x * x, axes);
  // The root has no slope at 0, where the norm's gradient is taken to be 0.
  Tensor isZero = equal(squares, 0);
  return select(isZero, 0, sqrt(select(isZero, 1, squares)));
}

static Tensor logSumExp(Tensor x, IntsRef axes) {
  Tensor peak = detach(reduce(Combiner::Max, x, axes));
  Tensor shift = select(abs(peak) < std::numeric_limits<double>::infinity(), peak, 0);
  return log(sum(exp(x - unsqueeze(shift, axes)), axes)) + shift;
}

/// Lets a formula on floats take integers too.
template <Tensor (*Formula)(Tensor, IntsRef)>
static Tensor throughFloats(Tensor x, IntsRef axes) {
  return cast(Formula(x.isFloat() ? x : cast(x, DType::Float64), axes), x.dtype());
}

static Tensor logSum(Tensor x, IntsRef axes) { return log(sum(x, axes)); }

static Tensor argExtreme(Node &n, Combiner combiner) {
  int64_t axis = n.attr("axis", 0);
  if (n.input(0).size(axis) == 0)
    refuse("axis ", axis, " is empty, so it has no largest or smallest element");
  Tensor index = indexOfExtreme(combiner, n.input(0), axis, n.attr("select_last_index", 0));
  return n.attr("keepdims", 1) ? index : squeeze(index, axis);
}

static Tensor accumulate(Node &n, Combiner combiner) {
  int64_t axis = n.constantInt(1);
  bool isExclusive = n.attr("exclusive", 0);
  Tensor x = moveAxis(n.input(0), axis, 0);
  Tensor start = broadcast(identity(n.builder(), x.dtype(), combiner), x.shape().drop_front());
  Tensors results = scan(start, x, n.attr("reverse", 0), [&](auto sofar, auto steps) {
    Tensor next = combiner == Combiner::Sum ? sofar[0] + steps[0] : sofar[0] * steps[0];
    return Tensors{next, isExclusive ? sofar[0] : next};
  });
  return moveAxis(results[1], 0, axis);
}

/// Takes the best element that is left, k times over. Ties go to the lower index.
static Tensors topK(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = normalizeAxis(n.attr("axis", -1), x.rank());
  int64_t k = n.opset() < 10 ? n.attr<int64_t>("k") : n.constantInt(1);
  Combiner combiner = n.attr("largest", 1) ? Combiner::Max : Combiner::Min;
  n.ignore("sorted");
  requireFixed(x.size(axis), "ranking an axis");
  if (k < 0 || k > x.size(axis))
    refuse("k is ", k, ", but axis ", axis, " has ", x.size(axis), " elements");

  Tensor none = full(n.builder(), DType::Bool, x.shape(), 0);
  Tensors picks = scan(none, iota(n.builder(), k), false, [&](auto taken, auto) {
    Tensor index = indexAlong(x, axis);
    Tensor worst = identity(n.builder(), x.dtype(), combiner);
    // NaN counts as the largest value, as in NumPy and PyTorch.
    Tensor isLast = combiner == Combiner::Min ? taken[0] | isNaN(x) : taken[0];
    Tensor left = select(isLast, worst, x);
    Tensor isBest = equal(left, reduceKeepingAxes(combiner, left, axis)) | isNaN(left);
    Tensor best = reduce(Combiner::Min, select(isBest & ~taken[0], index, INT64_MAX), axis);
    return Tensors{taken[0] | equal(index, unsqueeze(best, axis)), best};
  });
  Tensor indices = moveAxis(picks[1], 0, axis);
  return {gather(x, indices, axis), indices};
}

void addReductionOperators(OperatorTable &ops) {
  auto reduction = [&](llvm::StringRef name, Tensor (*formula)(Tensor, IntsRef)) {
    ops.add(name, 1, [formula](Node &n) {
      Tensor x = n.input(0);
      Ints axes = n.intsFrom("axes", 1).value_or(Ints());
      if (!n.attr("noop_with_empty_axes", 0) && axes.empty())
        axes = axisRange(0, x.rank());
      Tensor y = formula(x, axes);
      return n.attr("keepdims", 1) ? unsqueeze(y, axes) : y;
    });
  };
  reduction("ReduceSum", sum);
  reduction("ReduceMean", mean);
  reduction("ReduceMax", [](Tensor x, IntsRef axes) { return reduce(Combiner::Max, x, axes); });
  reduction("ReduceMin", [](Tensor x, IntsRef axes) { return reduce(Combiner::Min, x, axes); });
  reduction("ReduceProd",
            [](Tensor x, IntsRef axes) { return reduce(Combiner::Product, x, axes); });
  reduction("ReduceSumSquare", [](Tensor x, IntsRef axes) { return sum(x * x, axes); });
  reduction("ReduceL1", [](Tensor x, IntsRef axes) { return sum(abs(x), axes); });
  reduction("ReduceL2", throughFloats<euclideanNorm>);
  reduction("ReduceLogSum", throughFloats<logSum>);
  reduction("ReduceLogSumExp", throughFloats<logSumExp>);

  ops.add("ArgMax", 1, [](Node &n) { return argExtreme(n, Combiner::Max); });
  ops.add("ArgMin", 1, [](Node &n) { return argExtreme(n, Combiner::Min); });
  ops.add("CumSum", 11, [](Node &n) { return accumulate(n, Combiner::Sum); });
  ops.add("CumProd", 26, [](Node &n) { return accumulate(n, Combiner::Product); });
  ops.add("TopK", 1, topK);
}

} // namespace benday
