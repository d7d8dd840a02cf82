// Windows that slide along time.

#include "TimeAxes.h"

#include "benday/Dialect/Tensor.h"

#include "mlir/Analysis/SliceAnalysis.h"

namespace benday {

using namespace edges;

#define GEN_PASS_DEF_KEEPHISTORIESPASS
#define GEN_PASS_DEF_UNROLLWINDOWSPASS
#include "benday/Edges/Passes.h.inc"

/// If `op` slides a window along a run-time size, gathers the window's elements into channels so
/// that it no longer does. `history`, if given, stands in for the padding in front.
static void unrollAlongExtent(Builder &builder, ConvOp op, Tensor history = {}) {
  Tensor x(builder, op.getInput()), weights(builder, op.getWeights());
  int64_t axis = firstRunTimeAxis(x.shape());
  if (axis < 2 || axis == x.rank() || weights.size(axis) == 1)
    return;
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  builder.setLoc(op.getLoc());
  ConvGeometry geometry = ConvGeometry::of(op);
  Size taps = weights.size(axis), channels = weights.size(1);
  int64_t low = geometry.low[axis - 2];

  // The axes are batch, places, group, tap and channel.
  Sizes places = x.shape().drop_front(2);
  Sizes shape = join({x.size(0), places, {geometry.groups, taps, channels}});
  int64_t time = axis - 1, rank = std::ssize(shape);
  auto read = [&](Tensor data, Tensor steps) {
    data = moveAxis(data, 1, -1);
    data = reshape(data, join({data.shape().drop_back(), {geometry.groups, 1, channels}}));
    return gather(data, broadcast(steps, shape), time);
  };
  Tensor steps = alongAxis(iota(builder, x.size(axis)), time, rank) +
                 alongAxis(iota(builder, taps) * geometry.dilations[axis - 2], rank - 2, rank);
  Tensor unrolled =
      select(steps < low, history ? Operand(read(history, steps)) : 0, read(x, steps - low));
  if (geometry.high[axis - 2] > 0)
    unrolled = select(steps - low < sizesTensor(builder, x.size(axis)), unrolled, 0);
  unrolled = reshape(unrolled, join({x.size(0), places, geometry.groups * taps * channels}));

  Sizes folded = setAxes(setAxes(weights.shape(), axis, 1), 1, taps * channels);
  op.getInputMutable().assign(moveAxis(unrolled, -1, 1).value());
  op.getWeightsMutable().assign(reshape(moveAxis(weights, axis, 1), folded).value());
  op.setLow(setAxes(geometry.low, axis - 2, 0));
  op.setHigh(setAxes(geometry.high, axis - 2, 0));
}

/// The last steps of `history` followed by `x`, where the length of `x` is left to run time.
static Tensor shiftIn(Tensor history, Tensor x, int64_t axis) {
  Tensor extent = reshape(sizesTensor(x.builder(), x.size(axis)), {});
  Tensor older =
      gather(history, broadcast(indexAlong(history, axis) + extent, history.shape()), axis);
  // The steps that are too early all go to the first place, where the right one comes last.
  return scatter(Combiner::Last, older, indexAlong(x, axis) - extent + history.size(axis).fixed(),
                 x, axis);
}

static bool followsFromConstants(Value value) {
  llvm::SetVector<Operation *> sources;
  mlir::BackwardSliceOptions options;
  options.inclusive = options.omitBlockArguments = true;
  return value.getDefiningOp() &&
         mlir::succeeded(mlir::getBackwardSlice(value, &sources, options)) &&
         llvm::none_of(sources, [](Operation *op) {
           return mlir::isa<StateOp, ExtentOp>(op) ||
                  llvm::any_of(op->getOperands(), llvm::IsaPred<mlir::BlockArgument>);
         });
}

namespace {

struct KeepHistoriesPass : impl::KeepHistoriesPassBase<KeepHistoriesPass> {
  void transform() override {
    namesakes.clear();
    forgetAxes(getOperation());
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps())) {
      op.removeAttr(kRecurrentAttr);
      op.removeAttr(kTimedAttr);
      if (mlir::Attribute history = op.removeAttr(kHistoryAttr))
        keepHistory(&op, mlir::NamedAttrList(mlir::dyn_cast<mlir::DictionaryAttr>(history)));
    }
  }

  /// Changes `op` in place, so that the names of the graph's tensors stay valid.
  void keepHistory(Operation *op, const mlir::NamedAttrList &plan) {
    auto along = mlir::dyn_cast_or_null<mlir::IntegerAttr>(plan.get("axis"));
    auto steps = mlir::dyn_cast_or_null<mlir::IntegerAttr>(plan.get("steps"));
    auto name = mlir::dyn_cast_or_null<mlir::StringAttr>(plan.get("name"));
    auto type = mlir::dyn_cast_or_null<mlir::TypeAttr>(plan.get("type"));
    if (!along || !steps || !name || !type || !mlir::isa<ConvOp, PadOp>(op))
      refuse(kHistoryAttr.str(), " is not as --benday-plan-stream writes it");
    // The plan may have been made for chunks of another length.
    int64_t axis = along.getInt(), count = steps.getInt();
    if (axis < 0 || axis >= rankOf(op->getOperand(0)) || count < 1 ||
        Sliding::of(op, axis).low != count)
      refuseStreaming(op, "depends on the length of the sequence");

    Builder builder(op->getLoc(), op);
    Tensor x(builder, op->getOperand(0));
    auto padding = mlir::dyn_cast<PadOp>(op);
    Tensor filler = padding ? Tensor(builder, padding.getValue()) : full(builder, x.dtype(), {}, 0);
    filler = cast(filler, dtypeOf(type.getValue()));
    Tensor state, history;
    Shape shape = setAxes(x.shape(), axis, count).fixed("carrying state between calls");
    if (mlir::TypedAttr splat = splatOf(filler.value())) {
      history = state = addState(builder, name.str(), shape, splat);
    } else if (followsFromConstants(filler.value())) {
      // The filler may be trained, so it is read where it is until the stream has started.
      Tensor started =
          addState(builder, name.str() + "/started", {}, builder.getZeroAttr(builder.getI1Type()));
      store(started, fullLike(started, 1));
      state = addState(builder, name.str(), shape, builder.getZeroAttr(type.getValue()));
      history = select(started, state, filler);
    } else {
      refuseFor(Need::WholeSequences, "its initial state comes from an input of the graph; name "
                                      "that input with carry={output: input} or --carry");
    }

    history = cast(history, x.dtype());
    if (!x.size(axis).isFixed()) {
      unrollAlongExtent(builder, mlir::cast<ConvOp>(op), history);
      // With the channels last, each step moves as vectors.
      return store(
          state, moveAxis(shiftIn(moveAxis(history, 1, -1), moveAxis(x, 1, -1), axis - 1), -1, 1));
    }
    Tensor longer = concat({history, x}, axis);
    store(state, narrow(longer, axis, x.size(axis).fixed(), count));
    op->setOperand(0, longer.value());
    if (padding)
      padding.setLow(setAxes(padding.getLow(), axis, 0));
    else
      mlir::cast<ConvOp>(op).setLow(setAxes(mlir::cast<ConvOp>(op).getLow(), axis - 2, 0));
  }

  Tensor addState(Builder &builder, const std::string &name, const Sizes &shape,
                  mlir::TypedAttr filler) {
    // ONNX does not ask that the names of nodes differ.
    int64_t count = ++namesakes[name];
    auto state = builder.create<StateOp>(tensorType(shape, filler.getType()),
                                         count == 1 ? name : text(name, count), Role::Carried);
    if (filler != builder.getZeroAttr(filler.getType()))
      state.setFillerAttr(filler);
    return {builder, state};
  }

  void store(Tensor state, Tensor next) {
    Builder(state.builder().getLoc(), getOperation().front().getTerminator())
        .create<UpdateOp>(state.value(), cast(next, state.dtype()).value());
  }

  llvm::StringMap<int64_t> namesakes;
};

struct UnrollWindowsPass : impl::UnrollWindowsPassBase<UnrollWindowsPass> {
  void transform() override {
    Builder builder(getOperation().getLoc(), &getContext());
    getOperation().walk([&](ConvOp op) { unrollAlongExtent(builder, op); });
  }
};

} // namespace
} // namespace benday
