// Patterns on views.

#include "Rewriting.h"

namespace benday {

using namespace patterns;

#define GEN_PASS_DEF_SLICE2SLICESUBSAMPLEPASS
#define GEN_PASS_DEF_TRANSPOSETORESHAPEPASS
#define GEN_PASS_DEF_VIEWSIMPLIFYPASS
#include "benday/Patterns/Passes.h.inc"

/// Before: slice(x, start 4, step -2) : 3    After: subsample(slice(x, start 4, step -1) : 5, 2)
static mlir::LogicalResult splitLongSteps(SliceOp op, mlir::PatternRewriter &rewriter) {
  Ints directions, strides;
  Sizes spans;
  for (auto [step, size] : llvm::zip(op.getSteps(), shapeOf(op))) {
    directions.push_back(step < 0 ? -1 : 1);
    strides.push_back(std::abs(step));
    spans.push_back(strides.back() == 1 ? size : larger((size - 1) * strides.back() + 1, 0));
  }
  if (op.getSteps() == IntsRef(directions))
    return rewriter.notifyMatchFailure(op, "every step is 1 or -1");
  if (subsampleShape(spans, strides) != shapeOf(op))
    return rewriter.notifyMatchFailure(op, "the result would get another formula for its size");
  Value dense = rewriter.create<SliceOp>(op.getLoc(), tensorType(spans, elementTypeOf(op)),
                                         op.getInput(), op.getStarts(), IntsRef(directions));
  rewriter.replaceOpWithNewOp<SubsampleOp>(op, op.getType(), dense, IntsRef(strides));
  return mlir::success();
}

/// Before: transpose(x : 1x8, [1, 0])    After: reshape(x) : 8x1
static mlir::LogicalResult transposeToReshape(TransposeOp op, mlir::PatternRewriter &rewriter) {
  Sizes shape = shapeOf(op.getInput());
  if (!llvm::is_sorted(
          llvm::filter_to_vector(op.getPerm(), [&](int64_t axis) { return shape[axis] != 1; })))
    return rewriter.notifyMatchFailure(op, "the order of the elements changes");
  Builder builder(op.getLoc(), rewriter);
  return replaceWith(op, reshape({builder, op.getInput()}, shapeOf(op)).value(), rewriter);
}

/// Before: reshape(reshape(x))    After: reshape(x)
template <typename Op>
static mlir::LogicalResult skipEarlierView(Op op, mlir::PatternRewriter &rewriter) {
  auto earlier = op.getInput().template getDefiningOp<Op>();
  if (!earlier)
    return rewriter.notifyMatchFailure(op, "the input is no view of this kind");
  rewriter.replaceOpWithNewOp<Op>(op, op.getType(), earlier.getInput());
  return mlir::success();
}

static mlir::LogicalResult mergeTransposes(TransposeOp op, mlir::PatternRewriter &rewriter) {
  if (!op.getInput().getDefiningOp<TransposeOp>())
    return rewriter.notifyMatchFailure(op, "the input is no transpose");
  // The builder composes the two.
  Builder builder(op.getLoc(), rewriter);
  return replaceWith(op, transpose({builder, op.getInput()}, op.getPerm()).value(), rewriter);
}

static mlir::LogicalResult mergeSlices(SliceOp op, mlir::PatternRewriter &rewriter) {
  auto earlier = op.getInput().getDefiningOp<SliceOp>();
  if (!earlier)
    return rewriter.notifyMatchFailure(op, "the input is no slice");
  Sizes starts = earlier.getFirsts();
  Ints steps(earlier.getSteps());
  for (auto [start, step, innerStart, innerStep, size] :
       llvm::zip(starts, steps, op.getFirsts(), op.getSteps(), shapeOf(op))) {
    start += size == 0 ? 0 : innerStart * step;
    step = size.most() <= 1 ? 1 : step * innerStep;
  }
  rewriter.replaceOpWithNewOp<SliceOp>(op, op.getType(), earlier.getInput(), starts,
                                       IntsRef(steps));
  return mlir::success();
}

namespace {

struct Slice2SliceSubsamplePass : impl::Slice2SliceSubsamplePassBase<Slice2SliceSubsamplePass> {
  void transform() override { rewriteEachOp(getOperation(), splitLongSteps); }
};

struct TransposeToReshapePass : impl::TransposeToReshapePassBase<TransposeToReshapePass> {
  void transform() override { rewriteEachOp(getOperation(), transposeToReshape); }
};

struct ViewSimplifyPass : impl::ViewSimplifyPassBase<ViewSimplifyPass> {
  void transform() override {
    rewriteEachOp(getOperation(), skipEarlierView<ReshapeOp>, skipEarlierView<BroadcastOp>,
                  mergeTransposes, mergeSlices);
  }
};

} // namespace
} // namespace benday
