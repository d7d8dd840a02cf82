#include "Axes.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace benday::edges {

Sliding Sliding::of(Operation *op, int64_t axis) {
  auto windowed = [&](auto windowOp, IntsRef sizes, IntsRef low, IntsRef high) {
    int64_t at = axis - rankOf(op->getOperand(0)) + std::ssize(sizes);
    if (at < 0)
      return Sliding();
    return Sliding{low.empty() ? 0 : low[at], high.empty() ? 0 : high[at],
                   (sizes[at] - 1) * windowOp.getDilations()[at] + 1, windowOp.getStrides()[at]};
  };
  return llvm::TypeSwitch<Operation *, Sliding>(op)
      .Case([&](ConvOp conv) {
        return windowed(conv, shapeOf(conv.getWeights()).drop_front(2).fixed(), conv.getLow(),
                        conv.getHigh());
      })
      .Case<PoolOp, WindowOp>([&](auto pool) { return windowed(pool, pool.getSizes(), {}, {}); })
      .Case([&](PadOp pad) {
        return Sliding{pad.getLow()[axis].fixed("padding a stream"),
                       pad.getHigh()[axis].fixed("padding a stream")};
      })
      .Case([&](SubsampleOp every) { return Sliding{.stride = every.getStrides()[axis]}; })
      .Case([&](SliceOp slice) {
        int64_t whole = shapeOf(slice.getInput())[axis].fixed(),
                size = shapeOf(slice)[axis].fixed();
        int64_t start = slice.getStarts()[axis].fixed(), step = slice.getSteps()[axis];
        return Sliding{-start, start + (size - 1) * step + 1 - whole, 1, size == 1 ? 1 : step};
      })
      .Default(Sliding());
}

SmallVector<Ints> labelAxes(Operation *op) {
  SmallVector<Ints> labels;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    labels.push_back(axisRange(0, rankOf(value)));
  auto mix = [&](size_t index, IntsRef axes) {
    labels[index] = setAxes(labels[index], axes, kMixed);
  };
  auto mixAll = [&](IntsRef axes) {
    for (size_t index : llvm::seq(labels.size()))
      if (!labels[index].empty())
        mix(index, axes);
  };
  auto mixWhere = [&](auto isMixed) { mixAll(llvm::filter_to_vector(labels.back(), isMixed)); };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](TransposeOp transpose) { labels[1] = Ints(transpose.getPerm()); })
      .Case([&](BroadcastOp spread) {
        for (auto [label, size] : llvm::zip(labels[0], shapeOf(spread.getInput()))) {
          label += rankOf(spread) - rankOf(spread.getInput());
          label = size == shapeOf(spread)[label] ? label : kMixed;
        }
      })
      .Case([&](SliceOp slice) {
        mixWhere([&](int64_t axis) { return slice.getSteps()[axis] < 0; });
      })
      .Case([&](PadOp pad) { mixWhere([&](int64_t axis) { return pad.getBetween()[axis] != 0; }); })
      .Case<ConcatOp, ScatterOp>([&](auto each) { mixAll(each.getAxis()); })
      .Case([&](GatherOp gather) {
        for (auto [label, size] : llvm::zip(labels[0], shapeOf(gather.getData())))
          if (std::cmp_equal(label, gather.getAxis()) || size != shapeOf(gather)[label])
            label = kMixed;
      })
      .Case([&](ReduceOp reduce) {
        labels[1] = dropAxes(labels[0], reduce.getAxes());
        mix(0, reduce.getAxes());
      })
      .Case<SoftmaxOp, LogSoftmaxOp, NormalizeOp>([&](auto norm) { mixAll(norm.getAxes()); })
      .Case([&](MatMulOp product) {
        mix(0, rankOf(product) - 1);
        mix(1, rankOf(product) - 2);
      })
      .Case([&](ConvOp) {
        mixAll(1);
        labels[1].assign(labels[1].size(), kMixed);
      })
      .Case<ScanOp, IfOp>([&](auto) {
        for (Ints &each : labels)
          each.assign(each.size(), kMixed);
      });
  if (auto loop = mlir::dyn_cast<ScanOp>(op); loop && loop->hasAttr(kRecurrentAttr)) {
    size_t states = loop.getStates().size();
    // The steps, and the batch if that is an axis of its own.
    auto label = [&](Ints &axes) {
      std::iota(axes.begin(), axes.begin() + (loop.getStarts() ? 1 : 2), 0);
    };
    for (size_t index : llvm::seq(states, states + loop.getSequences().size()))
      label(labels[index]);
    llvm::for_each(llvm::drop_begin(labels, op->getNumOperands() + states), label);
  }
  return labels;
}

std::optional<int64_t> axisWithLabel(IntsRef labels, int64_t label) {
  const int64_t *found = llvm::find(labels, label);
  return label == kMixed || found == labels.end() ? std::nullopt
                                                  : std::optional(found - labels.begin());
}

mlir::RankedTensorType Place::resized(Value value, const Size &length) const {
  return tensorType(setAxes(shapeOf(value), axis, length * outer), elementTypeOf(value));
}

std::optional<Place> Place::reshaped(Value from, Value to) const {
  // How often the sequence starts anew is what a reshape cannot change.
  Size starts = outer * product(shapeOf(from).take_front(axis));
  if (!starts.isFixed() || starts == 0)
    return std::nullopt;
  int64_t left = starts.fixed();
  for (auto [index, size] : llvm::enumerate(shapeOf(to))) {
    if (size != left && exactQuotient(size, left))
      return Place{static_cast<int64_t>(index), left};
    if (!size.isFixed() || left % size.fixed() != 0)
      break;
    left /= size.fixed();
  }
  return std::nullopt;
}

Tensor Place::apply(Tensor x, llvm::function_ref<Tensor(Tensor, int64_t)> change) const {
  if (outer == 1)
    return change(x, axis);
  Sizes shape = x.shape();
  x = reshape(
      x, join({shape.take_front(axis), {outer, lengthIn(x.value())}, shape.drop_front(axis + 1)}));
  x = change(x, axis + 1);
  return reshape(x, setAxes(shape, axis, outer * x.size(axis + 1)));
}

Tensor Place::narrow(Tensor x, const Size &start, const Size &length) const {
  return apply(x, [&](Tensor y, int64_t along) { return benday::narrow(y, along, start, length); });
}

llvm::SetVector<Value> inputsOf(Operation *op) {
  llvm::SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  mlir::getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

Tensor fillerOf(Builder &builder, Value value) {
  return constant(
      builder, mlir::DenseElementsAttr::get(tensorType({}, elementTypeOf(value)), splatOf(value)));
}

void eraseDeadOps(mlir::Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op) && !mlir::isa<WeightOp>(op))
      op.erase();
    else
      for (mlir::Region &region : op.getRegions())
        eraseDeadOps(region.front());
  }
}

bool followsFromConstants(Value value) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op || mlir::isa<StateOp, ExtentOp>(op))
      return false;
    sources.insert_range(inputsOf(op));
  }
  return true;
}

} // namespace benday::edges
