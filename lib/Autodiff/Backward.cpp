#include "Backward.h"

#include "benday/Autodiff/Passes.h"

#include "mlir/Transforms/RegionUtils.h"

namespace benday {

using namespace autodiff;

#define GEN_PASS_DEF_AUTODIFFPASS
#include "benday/Autodiff/Passes.h.inc"

const RuleTable &RuleTable::instance() {
  static const RuleTable table = [] {
    RuleTable rules;
    addControlRules(rules);
    addElementwiseRules(rules);
    addLayerRules(rules);
    addMovementRules(rules);
    return rules;
  }();
  return table;
}

SmallVector<Value> autodiff::capturedBy(Operation *op) {
  llvm::SetVector<Value> captured;
  mlir::getUsedValuesDefinedAbove(op->getRegions(), captured);
  return llvm::to_vector(captured);
}

Tensor Backward::gradientOrZeros(Value value) const {
  Tensor gradient = gradientOf(value);
  return gradient ? gradient : fullLike(tensor(value), 0);
}

void Backward::add(Value value, Tensor share) {
  if (!share || !needs(value))
    return;
  Tensor sofar = gradientOf(value);
  share = conform(share, shapeOf(value));
  gradients[value] = sofar ? sofar + share : share;
}

void Backward::replace(Operation *op, Operation *extended) {
  for (auto [old, next] : llvm::zip(op->getResults(), extended->getResults())) {
    Tensor gradient = gradientOf(old);
    gradients[next] = gradient;
    gradients.erase(old);
    active.erase(old);
    wanted.erase(old);
    old.replaceAllUsesWith(next);
  }
  op->erase();
}

void Backward::applyRule(Operation *op) {
  RuleTable::Rule rule = RuleTable::instance().find(op);
  // An error is reported at the builder's location, so it is not restored on the way out.
  mlir::Location outer = builder.getLoc();
  builder.setLoc(op->getLoc());
  if (!rule)
    refuse(op->getName().getStringRef().str(),
           " has no gradient; keep it off the path to the loss");
  rule(op, *this);
  builder.setLoc(outer);
}

void Backward::run(ArrayRef<Operation *> ops, mlir::ValueRange outputs, ArrayRef<Tensor> seeds) {
  SmallVector<Operation *> onPath;
  for (Operation *op : ops) {
    auto isNeeded = [&](Value value) { return needs(value); };
    if (mlir::isa<DetachOp>(op) ||
        (llvm::none_of(op->getOperands(), isNeeded) && llvm::none_of(capturedBy(op), isNeeded)))
      continue;
    onPath.push_back(op);
    for (Value result : op->getResults())
      if (tensor(result).isFloat())
        active.insert(result);
  }
  for (auto [output, seed] : llvm::zip(outputs, seeds))
    add(output, seed);
  for (Operation *op : llvm::reverse(onPath))
    if (llvm::any_of(op->getResults(), [&](Value result) { return bool(gradientOf(result)); }) &&
        !(findsSlopes && applySlope(op, *this)))
      applyRule(op);
}

static void expandGradient(GradOp grad, Builder &builder) {
  SmallVector<Operation *> forward(
      llvm::make_pointer_range(llvm::make_range(grad->getBlock()->begin(), grad->getIterator())));
  // The new ops go after `grad`, which then marks where they begin.
  builder.setInsertionPointAfter(grad);
  Backward back(builder, grad.getWrt());
  back.findsSlopes = true;
  back.run(forward, grad.getLoss(), fullLike(back.tensor(grad.getLoss()), 1));
  for (auto [gradient, value] : llvm::zip(grad.getGradients(), grad.getWrt()))
    gradient.replaceAllUsesWith(back.gradientOrZeros(value).value());

  // A formula gives every operand's share, needed or not.
  for (auto end = builder.getInsertionPoint(); &*std::prev(end) != grad;) {
    Operation *op = &*std::prev(end);
    if (mlir::isOpTriviallyDead(op))
      op->erase();
    else
      --end;
  }
  grad.erase();
}

namespace {

struct Autodiff : impl::AutodiffPassBase<Autodiff> {
  void transform() override {
    for (GradOp grad : llvm::to_vector(getOperation().getOps<GradOp>())) {
      Builder builder(grad.getLoc(), grad);
      if (mlir::failed(reportRefusals([&] { expandGradient(grad, builder); },
                                      [&] { return builder.getLoc(); })))
        return signalPassFailure();
    }
  }
};

} // namespace

} // namespace benday
