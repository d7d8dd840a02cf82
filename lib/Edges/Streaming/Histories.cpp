// Windows that slide along time.

#include "Histories.h"

#include "CarriedStates.h"
#include "TimeAxes.h"

namespace benday {

using namespace edges;

#define GEN_PASS_DEF_KEEPHISTORIESPASS
#include "benday/Edges/Passes.h.inc"

/// The type of float that the input of `op` came to its node in, which may have widened it since.
static mlir::Type typeInModel(Operation *op) {
  Value given = op->getOperand(0);
  for (Operation *source = op;
       source && source->getLoc() == op->getLoc() && source->getNumOperands() > 0;
       source = given.getDefiningOp())
    given = source->getOperand(0);
  bool areFloats = mlir::isa<mlir::FloatType>(elementTypeOf(given)) &&
                   mlir::isa<mlir::FloatType>(elementTypeOf(op->getOperand(0)));
  return elementTypeOf(areFloats ? given : op->getOperand(0));
}

void edges::planHistory(Operation *op, int64_t axis, int64_t steps, const char *role,
                        int64_t margin) {
  mlir::Builder builder(op);
  mlir::NamedAttrList plan;
  plan.set("axis", builder.getI64IntegerAttr(axis));
  plan.set("steps", builder.getI64IntegerAttr(steps));
  plan.set("name", builder.getStringAttr(text(nodeNameOf(op->getLoc()), "/", role)));
  plan.set("type", mlir::TypeAttr::get(typeInModel(op)));
  if (margin > 0)
    plan.set("margin", builder.getI64IntegerAttr(margin));
  op->setAttr(kHistoryAttr, plan.getDictionary(op->getContext()));
}

namespace {

struct KeepHistoriesPass : impl::KeepHistoriesPassBase<KeepHistoriesPass> {
  void transform() override {
    CarriedStates states(getOperation());
    forgetAxes(getOperation());
    for (Operation &op : llvm::make_early_inc_range(getOperation().getOps())) {
      op.removeAttr(kRecurrentAttr);
      op.removeAttr(kTimedAttr);
      op.removeAttr(kCausalAttr);
      if (mlir::Attribute history = op.removeAttr(kHistoryAttr))
        keepHistory(states, &op,
                    mlir::NamedAttrList(mlir::dyn_cast<mlir::DictionaryAttr>(history)));
    }
  }

  /// Changes `op` in place, so that the names of the graph's tensors stay valid.
  static void keepHistory(CarriedStates &states, Operation *op, const mlir::NamedAttrList &plan) {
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
    auto [state, history] = states.add(name.str(), setAxes(x.shape(), axis, count), filler);
    Tensor longer = concat({cast(history, x.dtype()), x}, axis);
    auto margin = mlir::dyn_cast_or_null<mlir::IntegerAttr>(plan.get("margin"));
    states.store(state, narrow(longer, axis, x.size(axis) - (margin ? margin.getInt() : 0), count));
    op->setOperand(0, longer.value());
    if (padding)
      padding.setLow(setAxes(padding.getLow(), axis, 0));
    else
      mlir::cast<ConvOp>(op).setLow(setAxes(mlir::cast<ConvOp>(op).getLow(), axis - 2, 0));
  }
};

} // namespace
} // namespace benday
