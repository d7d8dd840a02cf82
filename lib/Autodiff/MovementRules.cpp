// Gradients of the ops that move elements: each sends the gradient back the way the element came.

#include "Backward.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace benday::autodiff {

static Tensor unbroadcast(BroadcastOp, Tensor dy, Tensor x) {
  int64_t added = dy.rank() - x.rank();
  Ints axes = axisRange(0, added);
  for (int64_t axis : axisRange(added, dy.rank()))
    if (dy.size(axis) != x.size(axis - added))
      axes.push_back(axis);
  return reshape(sum(dy, axes), x.shape());
}

/// Zeros like `x`, with `dy` at the places that a slice takes.
static Tensor unslice(Tensor dy, Tensor x, const Sizes &starts, IntsRef steps) {
  if (llvm::is_contained(dy.shape(), 0))
    return fullLike(x, 0);
  Sizes low, high;
  Ints between;
  for (auto [axis, whole, start, step] : llvm::enumerate(x.shape(), starts, steps)) {
    Size size = dy.shape()[axis];
    if (step < 0)
      dy = reverse(dy, axis);
    between.push_back(std::abs(step) - 1);
    Size span = size + larger(size - 1, 0) * between.back();
    low.push_back(step > 0 ? start : start + 1 - span);
    high.push_back(whole - span - low.back());
  }
  return dy.shape() == x.shape() ? dy : pad(dy, 0, low, high, between);
}

static void padRule(PadOp op, Backward &back) {
  Tensor dy = back.gradientOf(op);
  Ints steps = llvm::map_to_vector(op.getBetween(), [](int64_t gap) { return gap + 1; });
  Tensor dx = slice(dy, op.getLow(), steps, shapeOf(op.getInput()));
  back.add(op.getInput(), dx);
  if (!back.needs(op.getValue()))
    return;
  Tensor isFiller = pad(full(back.builder, DType::Bool, dx.shape(), 0), 1, op.getLow(),
                        op.getHigh(), op.getBetween());
  back.add(op.getValue(), sum(select(isFiller, dy, 0), axisRange(0, dy.rank())));
}

static void concatRule(ConcatOp op, Backward &back) {
  auto axis = static_cast<int64_t>(op.getAxis());
  Size start;
  for (Value part : op.getInputs()) {
    Size size = shapeOf(part)[axis];
    back.add(part, narrow(back.gradientOf(op), axis, start, size));
    start += size;
  }
}

static Tensor ungather(GatherOp op, Tensor dy, Tensor data) {
  // A gather reads the first element for a negative index.
  return scatter(Combiner::Sum, fullLike(data, 0), max(Tensor(dy.builder(), op.getIndices()), 0),
                 dy, static_cast<int64_t>(op.getAxis()));
}

static void scatterRule(ScatterOp op, Backward &back) {
  Tensor dy = back.gradientOf(op), y = back.tensor(op);
  Tensor data = back.tensor(op.getData()), updates = back.tensor(op.getUpdates());
  Tensor indices = back.tensor(op.getIndices());
  auto axis = static_cast<int64_t>(op.getAxis());
  auto read = [&](Tensor x) { return gather(x, indices, axis); };
  auto write = [&](Combiner combiner, Tensor into, Tensor values) {
    return scatter(combiner, into, indices, values, axis);
  };
  auto count = [&](Tensor inData, Tensor inUpdates) {
    return write(Combiner::Sum, cast(inData, y.dtype()), cast(inUpdates, y.dtype()));
  };

  Grads shares;
  if (op.getCombiner() == Combiner::Sum) {
    shares = {dy, read(dy)};
  } else if (op.getCombiner() == Combiner::Last) {
    Tensor turn = broadcast(indexAlong(updates, axis), updates.shape());
    Tensor winner = write(Combiner::Last, full(back.builder, DType::Int64, y.shape(), -1), turn);
    shares = {select(winner < 0, dy, 0), select(equal(read(winner), turn), read(dy), 0)};
  } else if (op.getCombiner() == Combiner::Product) {
    Tensor zeros = count(equal(data, 0), equal(updates, 0));
    Tensor rest = dy * write(Combiner::Product, zeroToOne(data), zeroToOne(updates));
    shares = {productOfOthers(data, rest, zeros),
              productOfOthers(updates, read(rest), read(zeros))};
  } else {
    Tensor dataWins = equal(data, y), updateWins = equal(updates, read(y));
    Tensor each = dy / count(dataWins, updateWins);
    shares = {select(dataWins, each, 0), select(updateWins, read(each), 0)};
  }
  back.add(op.getData(), shares[0]);
  back.add(op.getUpdates(), shares[1]);
}

void addMovementRules(RuleTable &rules) {
  rules.add<ReshapeOp>([](Tensor dy, Tensor, Tensor x) { return reshape(dy, x.shape()); });
  rules.add(+[](TransposeOp op, Tensor dy, Tensor) {
    return transpose(dy, mlir::invertPermutationVector(op.getPerm()));
  });
  rules.add(unbroadcast);
  rules.add(+[](SliceOp op, Tensor dy, Tensor x) {
    return unslice(dy, x, op.getFirsts(), op.getSteps());
  });
  rules.add(+[](SubsampleOp op, Tensor dy, Tensor x) {
    return unslice(dy, x, Ints(x.rank(), 0), op.getStrides());
  });
  rules.add(+[](WindowOp op, Tensor dy, Tensor x) {
    return overlapAdd(dy, x.shape(), op.getStrides(), op.getDilations());
  });
  rules.add(padRule);
  rules.add(concatRule);
  rules.add(ungather);
  rules.add(scatterRule);
}

} // namespace benday::autodiff
