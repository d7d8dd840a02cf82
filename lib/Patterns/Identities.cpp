// Patterns that drop ops which do nothing.

#include "Rewriting.h"

namespace benday {

using namespace patterns;

#define GEN_PASS_DEF_OPTOIDENTITYPASS
#define GEN_PASS_DEF_POSTNREPLPASS
#define GEN_PASS_DEF_PREUNIREPLPASS
#include "benday/Patterns/Passes.h.inc"

using mlir::LogicalResult;
using mlir::PatternRewriter;

/// Before: sum(x), or pad(x) by nothing    After: x
template <typename Op>
static LogicalResult dropIdle(Op op, PatternRewriter &rewriter) {
  if (mlir::isa<SumOp>(op) && op->getNumOperands() != 1)
    return rewriter.notifyMatchFailure(op, "there is something to add");
  // No count of a pad is negative, so any element that it adds shows in the shape.
  if (op->getOperand(0).getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "it adds elements");
  return replaceWith(op, op->getOperand(0), rewriter);
}

/// The same, only where the producer of the input can take the op's place.
template <typename Op>
static LogicalResult handToProducer(Op op, PatternRewriter &rewriter) {
  Value input = op->getOperand(0);
  Operation *producer = input.getDefiningOp();
  if (!producer || mlir::isa<ConstantOp, WeightOp, StateOp>(producer))
    return rewriter.notifyMatchFailure(op, "the input is not computed");
  if (!input.hasOneUse())
    return rewriter.notifyMatchFailure(op, "the input has another reader");
  return dropIdle(op, rewriter);
}

/// Before: an op whose result has the type of its input, and the elements in order    After: x
template <typename Op>
static LogicalResult dropIfTypeStays(Op op, PatternRewriter &rewriter) {
  if (op->getOperand(0).getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "the type changes");
  return replaceWith(op, op->getOperand(0), rewriter);
}

static LogicalResult dropWholeSlice(SliceOp op, PatternRewriter &rewriter) {
  if (llvm::any_of(op.getSteps(), [](int64_t step) { return step < 0; }))
    return rewriter.notifyMatchFailure(op, "it reverses an axis");
  return dropIfTypeStays(op, rewriter);
}

/// Before: x * 1    After: x
static LogicalResult dropScaleByOne(MulOp op, PatternRewriter &rewriter) {
  Value x = factorBeside(op, 1);
  return x ? replaceWith(op, x, rewriter) : rewriter.notifyMatchFailure(op, "no factor is 1");
}

namespace {

struct PreUniReplPass : impl::PreUniReplPassBase<PreUniReplPass> {
  void transform() override {
    rewriteEachOp(getOperation(), handToProducer<SumOp>, handToProducer<PadOp>);
  }
};

struct PostNReplPass : impl::PostNReplPassBase<PostNReplPass> {
  void transform() override { rewriteEachOp(getOperation(), dropIdle<SumOp>, dropIdle<PadOp>); }
};

struct OpToIdentityPass : impl::OpToIdentityPassBase<OpToIdentityPass> {
  void transform() override {
    rewriteEachOp(getOperation(), dropIfTypeStays<ReshapeOp>, dropIfTypeStays<BroadcastOp>,
                  dropIfTypeStays<SubsampleOp>, dropIfTypeStays<ConcatOp>, dropIfTypeStays<CastOp>,
                  dropIfTypeStays<PoolOp>, dropWholeSlice, dropScaleByOne);
  }
};

} // namespace
} // namespace benday
