#include "benday/Dialect/Ops.h"
#include "benday/Patterns/Passes.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace benday {

#define GEN_PASS_DEF_PREUNIREPLPASS
#include "benday/Patterns/Passes.h.inc"

/// Lets the producer of the first operand of `op` take the place of `op`.
static mlir::LogicalResult handToProducer(Operation *op, mlir::PatternRewriter &rewriter) {
  Value input = op->getOperand(0);
  Operation *producer = input.getDefiningOp();
  if (!producer || mlir::isa<ConstantOp, WeightOp, StateOp>(producer))
    return rewriter.notifyMatchFailure(op, "the input is not computed");
  if (!input.hasOneUse())
    return rewriter.notifyMatchFailure(op, "the input has another reader");
  rewriter.replaceOp(op, input);
  return mlir::success();
}

/// Before: sum(f(x))    After: f(x)
static mlir::LogicalResult dropSumOfOne(SumOp op, mlir::PatternRewriter &rewriter) {
  if (op.getInputs().size() != 1)
    return rewriter.notifyMatchFailure(op, "there is something to add");
  return handToProducer(op, rewriter);
}

/// Before: pad(f(x)) by nothing    After: f(x)
static mlir::LogicalResult dropEmptyPad(PadOp op, mlir::PatternRewriter &rewriter) {
  // No count is negative, so any element that is added shows in the shape.
  if (op.getInput().getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "it adds elements");
  return handToProducer(op, rewriter);
}

namespace {

struct PreUniRepl : impl::PreUniReplPassBase<PreUniRepl> {
  void runOnOperation() override {
    mlir::RewritePatternSet patterns(&getContext());
    patterns.add(dropSumOfOne).add(dropEmptyPad);
    mlir::walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

} // namespace

} // namespace benday
