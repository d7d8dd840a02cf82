#include "benday/Dialect/Ops.h"
#include "benday/Patterns/Passes.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace benday {

#define GEN_PASS_DEF_SLICE2SLICESUBSAMPLEPASS
#include "benday/Patterns/Passes.h.inc"

/// Before: slice(x, start 4, step -2) : 3    After: subsample(slice(x, start 4, step -1) : 5, 2)
static mlir::LogicalResult splitLongSteps(SliceOp op, mlir::PatternRewriter &rewriter) {
  Ints directions, strides, spans;
  for (auto [step, size] : llvm::zip(op.getSteps(), shapeOf(op))) {
    directions.push_back(step < 0 ? -1 : 1);
    strides.push_back(std::abs(step));
    spans.push_back(size > 0 ? (size - 1) * strides.back() + 1 : size);
  }
  if (op.getSteps() == IntsRef(directions))
    return rewriter.notifyMatchFailure(op, "every step is 1 or -1");
  Value dense = rewriter.create<SliceOp>(op.getLoc(), op.getType().clone(spans), op.getInput(),
                                         op.getStarts(), IntsRef(directions));
  rewriter.replaceOpWithNewOp<SubsampleOp>(op, op.getType(), dense, IntsRef(strides));
  return mlir::success();
}

namespace {

struct Slice2SliceSubsample : impl::Slice2SliceSubsamplePassBase<Slice2SliceSubsample> {
  void runOnOperation() override {
    mlir::RewritePatternSet patterns(&getContext());
    patterns.add(splitLongSteps);
    mlir::walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

} // namespace

} // namespace benday
