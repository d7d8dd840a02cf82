#include "TimeAxes.h"

#include "benday/Dialect/Tensor.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

void benday::refuseStreaming(mlir::Operation *op, const std::string &cause) {
  refuseFor(Need::WholeSequences, describeNode(op->getLoc()), ": it ", cause,
            ", so chunks would not give what one whole run gives; run whole sequences, or name the "
            "state with carry={output: input} or --carry");
}

namespace benday::edges {

static bool computes(Operation *op) { return !mlir::isa<mlir::func::ReturnOp, UpdateOp>(op); }

Operation *readerOf(Value value) {
  auto found = llvm::find_if(value.getUsers(), computes);
  return found == value.user_end() ? nullptr : *found;
}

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

/// A label for each axis of each operand and then each result, as in an einsum: an element of a
/// result depends on those with the same index under the same label, or on a window around it.
/// `kMixed` is for the axes along which that is not so.
constexpr int64_t kMixed = -1;
static SmallVector<Ints> labelAxes(Operation *op, bool isRecurrent) {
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
        mixWhere([&](int64_t axis) { return Sliding::of(slice, axis).stride < 0; });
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
  if (isRecurrent) {
    auto loop = mlir::cast<ScanOp>(op);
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

TimeAxes::TimeAxes(const StreamedGraph &graph, ArrayRef<Start> starts, bool mayMix)
    : graph(&graph), mayMix(mayMix) {
  mlir::Block &block = graph.block;
  for (ScanOp loop : graph.loops)
    lastSteps.insert_range(loop.getResults().take_front(loop.getStates().size()));
  for (const auto &[value, axis, reason] : starts)
    mark(value, {axis, shapeOf(value)[axis]}, reason);
  // Breadth first, so that a refusal names the op that is nearest to a layer with state.
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
  for (size_t next = 0; next < pending.size(); ++next) {
    Value value = pending[next];
    Place place = places.at(value);
    if (auto result = mlir::dyn_cast<mlir::OpResult>(value))
      spread(result.getOwner(), result.getOwner()->getNumOperands() + result.getResultNumber(),
             place);
    else
      spreadByName(mlir::cast<mlir::BlockArgument>(value), place.axis);
    for (mlir::OpOperand &use : value.getUses()) {
      if (!computes(use.getOwner()))
        continue;
      if (use.getOwner()->getBlock() == &block)
        spread(use.getOwner(), use.getOperandNumber(), place);
      else
        mixes(block.findAncestorOpInBlock(*use.getOwner()));
    }
  }
}

void TimeAxes::spreadByName(mlir::BlockArgument input, int64_t axis) {
  const InputAxis &own = graph->inputs[input.getArgNumber()][axis];
  for (auto [other, axes] : llvm::zip(graph->block.getArguments(), graph->inputs))
    for (const InputAxis &each : axes)
      if (each.isNamedLike(own) && other != input && readerOf(other))
        mark(other, {each.axis, shapeOf(other)[each.axis]}, readerOf(other));
}

std::optional<int64_t> TimeAxes::axisOf(Value value) const {
  auto found = places.find(value);
  return found == places.end() ? std::nullopt : std::optional(found->second.axis);
}

void TimeAxes::mixes(Operation *op, const char *cause) {
  if (op->hasOneUse() && mlir::isa<CheckOp>(*op->user_begin()))
    return;
  hasMixed = true;
  if (!mayMix)
    refuseStreaming(op, cause);
}

/// Whether `value` is a constant that is the same at every step, as a folded broadcast is.
static bool isSteady(Value value, int64_t axis, const Size &steps, int64_t inner) {
  if (splatOf(value))
    return true;
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant)
    return false;
  auto elements = constant.getValue().getValues<mlir::Attribute>();
  int64_t stride = inner * product(shapeOf(value).drop_front(axis + 1)).fixed();
  return llvm::all_of(llvm::seq(constant.getValue().size()), [&](int64_t index) {
    return elements[index] == elements[index - index / stride % steps.fixed() * stride];
  });
}

void TimeAxes::mark(Value value, const Place &place, Operation *reason) {
  if (isSteady(value, place.axis, place.steps, place.inner))
    return;
  if (Operation *source = value.getDefiningOp(); source && source->getNumOperands() == 0) {
    if (place.steps != 1 && place.steps != 0)
      mixes(reason, "depends on the position in time");
    return;
  }
  auto [entry, isNew] = places.try_emplace(value, place);
  if (isNew)
    pending.push_back(value);
  else if (entry->second != place)
    mixes(reason);
}

void TimeAxes::spreadThroughReshape(ReshapeOp op, Value from, Value to, const Place &place) {
  int64_t steps = place.steps.fixed();
  if (steps <= 1) {
    hasLost = true;
    return;
  }
  Shape before = shapeOf(from).fixed(), shape = shapeOf(to).fixed();
  int64_t within = place.inner * elementCount(IntsRef(before).drop_front(place.axis + 1));
  for (auto [axis, size] : llvm::enumerate(shape)) {
    int64_t after = elementCount(IntsRef(shape).drop_front(axis + 1));
    if (within * after > 0 && within % after == 0 && size % (within / after * steps) == 0)
      return mark(to, {static_cast<int64_t>(axis), place.steps, within / after}, op);
  }
  mixes(op);
}

static bool takesLastStep(Operation *op, int64_t axis) {
  auto slice = mlir::dyn_cast<SliceOp>(op);
  if (!slice || shapeOf(slice)[axis] != 1)
    return false;
  Size whole = shapeOf(slice.getInput())[axis];
  return whole != 1 && slice.getStarts()[axis] == whole - 1;
}

void TimeAxes::spread(Operation *op, size_t index, const Place &place) {
  auto values = llvm::to_vector(llvm::concat<Value>(op->getOperands(), op->getResults()));
  if (auto reshape = mlir::dyn_cast<ReshapeOp>(op))
    return spreadThroughReshape(reshape, values[index], values[1 - index], place);
  if (takesLastStep(op, place.axis)) {
    lastSteps.insert(values.back());
    return;
  }

  SmallVector<Ints> labels = labelAxes(op, llvm::is_contained(graph->loops, op));
  int64_t label = labels[index][place.axis];
  Size size = shapeOf(values[index])[place.axis];
  // A single step that is broadcast becomes something other than time.
  if (label == kMixed)
    return size == 1 && mlir::isa<BroadcastOp, GatherOp>(op) ? void() : mixes(op);
  // The elements of one window.
  if (mlir::isa<WindowOp>(op) && label >= rankOf(values.front()))
    return mixes(op);
  bool slides = Sliding::of(op, label) != Sliding();
  if (slides && size != place.steps)
    return mixes(op);
  for (auto [value, others] : llvm::zip(values, labels)) {
    int64_t axis = llvm::find(others, label) - others.begin();
    if (axis < std::ssize(others))
      mark(value, {axis, slides ? shapeOf(value)[axis] : place.steps, place.inner}, op);
  }
}

} // namespace benday::edges
