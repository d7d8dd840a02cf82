// Windows that slide along time.

#include "TimeAxes.h"

#include "benday/Dialect/Tensor.h"

#include "mlir/Analysis/SliceAnalysis.h"

namespace benday {

using namespace edges;

#define GEN_PASS_DEF_KEEPHISTORIESPASS
#include "benday/Edges/Passes.h.inc"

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
    Tensor longer = concat({history, x}, axis);
    store(state, narrow(longer, axis, x.size(axis), count));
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

} // namespace
} // namespace benday
