// Operators that combine or accumulate the elements along axes.

#include "Operators.h"

namespace benday::importing {

Tensor indexOfExtreme(Combiner combiner, Tensor x, int64_t axis, bool last) {
  Tensor isExtreme = equal(x, reduceKeepingAxes(combiner, x, axis));
  if (x.isFloat())
    isExtreme = isExtreme | isNaN(x);
  return reduceKeepingAxes(last ? Combiner::Max : Combiner::Min,
                           select(isExtreme, indexAlong(x, axis), last ? -1 : INT64_MAX), axis);
}

static Tensor runningSum(Tensor counts) {
  Tensor none = full(counts.builder(), DType::Int64, {}, 0);
  return scan(none, counts, false, [](auto sofar, auto steps) {
    Tensor next = sofar[0] + cast(steps[0], DType::Int64);
    return Tensors{next, next};
  })[1];
}

/// Within a block, that is a product with a triangle of ones. The loop then takes a block a step.
Tensor runningCount(Tensor flags) {
  constexpr int64_t kBlock = 16, kLeastBlocks = 16;
  Size size = flags.size(0), blocks = ceilDiv(size, kBlock);
  if (!size.isFixed() || blocks.fixed() < kLeastBlocks)
    return runningSum(flags);
  Tensor ones = padLastAxes(cast(flags, DType::Float32), 0, 0, blocks * kBlock - size);
  Tensor place = iota(flags.builder(), kBlock);
  Tensor triangle = cast(unsqueeze(place, 1) <= place, DType::Float32);
  Tensor within = cast(matMul(reshape(ones, {blocks, kBlock}), triangle), DType::Int32);
  Tensor totals = pick(within, 1, kBlock - 1);
  Tensor before = runningSum(totals) - cast(totals, DType::Int64);
  return narrow(reshape(unsqueeze(before, 1) + cast(within, DType::Int64), blocks * kBlock), 0, 0,
                size);
}

Tensor rootOf(Tensor total, int64_t p) {
  if (p == 1)
    return total;
  Tensor isZero = equal(total, 0), safe = select(isZero, 1, total);
  return select(isZero, 0, p == 2 ? sqrt(safe) : pow(safe, 1 / static_cast<double>(p)));
}

Tensor normOf(Tensor x, int64_t p, llvm::function_ref<Tensor(Tensor)> addUp) {
  x = widenedForAccuracy(x);
  return rootOf(addUp(p == 1 ? abs(x) : p == 2 ? x * x : pow(abs(x), p)), p);
}

static Tensor euclideanNorm(Tensor x, IntsRef axes) {
  return cast(normOf(x, 2, [&](Tensor squares) { return sum(squares, axes); }), x.dtype());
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
  requireAtLeast(n.builder(), n.input(0).size(axis), 1, "to have a largest or smallest element");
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
  reduction("ReduceL2", euclideanNorm);
  reduction("ReduceLogSum", throughFloats<logSum>);
  reduction("ReduceLogSumExp", throughFloats<logSumExp>);

  ops.add("ArgMax", 1, [](Node &n) { return argExtreme(n, Combiner::Max); });
  ops.add("ArgMin", 1, [](Node &n) { return argExtreme(n, Combiner::Min); });
  ops.markAsNarrow({"ReduceMax", "ReduceMin", "ArgMax", "ArgMin"});
  ops.add("CumSum", 11, [](Node &n) { return accumulate(n, Combiner::Sum); });
  ops.add("CumProd", 26, [](Node &n) { return accumulate(n, Combiner::Product); });
}

} // namespace benday::importing
