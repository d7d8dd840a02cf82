// Patterns on sums, products and casts.

#include "Rewriting.h"

namespace benday {

using namespace patterns;

#define GEN_PASS_DEF_EXPANDCASTPASS
#define GEN_PASS_DEF_NEGATIVEONESCALEPASS
#define GEN_PASS_DEF_PADSUMPASS
#define GEN_PASS_DEF_SUMTOADDPASS
#include "benday/Patterns/Passes.h.inc"

/// Before: sum(a, b)    After: a + b
static mlir::LogicalResult sumToAdd(SumOp op, mlir::PatternRewriter &rewriter) {
  if (op.getInputs().size() != 2)
    return rewriter.notifyMatchFailure(op, "there are not two terms");
  rewriter.replaceOpWithNewOp<AddOp>(op, op.getType(), op.getInputs());
  return mlir::success();
}

/// The one axis along which `op` puts zeros around its input, if that is all it does.
static std::optional<int64_t> onlyPaddedAxis(PadOp op) {
  if (!op || !isSplatOf(op.getValue(), 0) || llvm::any_of(op.getBetween(), std::identity()))
    return std::nullopt;
  Ints axes = llvm::filter_to_vector<6>(axisRange(0, op.getType().getRank()), [&](int64_t axis) {
    return op.getLow()[axis] != 0 || op.getHigh()[axis] != 0;
  });
  return axes.size() == 1 ? std::optional(axes.front()) : std::nullopt;
}

/// The terms of a sum, through the sums that nothing else uses. One that is no padding is null.
static SmallVector<PadOp> paddedTerms(Operation *sum) {
  constexpr size_t kMostTerms = 64;
  SmallVector<Value> pending(sum->getOperands());
  SmallVector<PadOp> terms;
  while (!pending.empty() && (terms.empty() || terms.back())) {
    Value term = pending.pop_back_val();
    auto inner = term.getDefiningOp<AddOp>();
    if (inner && inner->hasOneUse() && pending.size() + terms.size() < kMostTerms)
      llvm::append_range(pending, inner->getOperands());
    else
      terms.push_back(term.getDefiningOp<PadOp>());
  }
  return terms;
}

/// Before: pad(a, after 3) + pad(b, before 2)    After: concat(a, b), padded if anything is left
template <typename Op>
static mlir::LogicalResult joinPaddedTerms(Op op, mlir::PatternRewriter &rewriter) {
  SmallVector<PadOp> terms = paddedTerms(op);
  std::optional<int64_t> axis = onlyPaddedAxis(terms.front());
  if (terms.size() < 2 || !axis ||
      llvm::any_of(terms, [&](PadOp term) { return onlyPaddedAxis(term) != axis; }))
    return rewriter.notifyMatchFailure(op,
                                       "the terms are not all padded with zeros along one axis");
  llvm::sort(terms, [&](PadOp a, PadOp b) {
    return a.getLow()[*axis].usual() < b.getLow()[*axis].usual();
  });
  for (auto [term, next] : llvm::zip(terms, llvm::drop_begin(terms)))
    if (term.getLow()[*axis] + shapeOf(term.getInput())[*axis] != next.getLow()[*axis])
      return rewriter.notifyMatchFailure(op, "the terms overlap, or leave a gap");

  Builder builder(op.getLoc(), rewriter);
  Tensor joined = concat(
      llvm::map_to_vector(terms, [&](PadOp term) { return Tensor(builder, term.getInput()); }),
      *axis);
  if (joined.shape() != shapeOf(op))
    joined = pad(joined, 0, terms.front().getLow(), terms.back().getHigh());
  return replaceWith(op, joined.value(), rewriter);
}

/// Before: x * -1    After: -x
static mlir::LogicalResult scaleToNegation(MulOp op, mlir::PatternRewriter &rewriter) {
  Value x = factorBeside(op, -1);
  if (!x)
    return rewriter.notifyMatchFailure(op, "no factor is -1");
  rewriter.replaceOpWithNewOp<NegOp>(op, op.getType(), x);
  return mlir::success();
}

/// Before: cast(broadcast(x))    After: broadcast(cast(x))
static mlir::LogicalResult castBeforeBroadcast(CastOp op, mlir::PatternRewriter &rewriter) {
  auto spread = op.getInput().getDefiningOp<BroadcastOp>();
  if (!spread)
    return rewriter.notifyMatchFailure(op, "the input is no broadcast");
  Builder builder(op.getLoc(), rewriter);
  Tensor small = cast(Tensor(builder, spread.getInput()), dtypeOf(elementTypeOf(op)));
  return replaceWith(op, broadcast(small, shapeOf(op)).value(), rewriter);
}

namespace {

struct SumToAddPass : impl::SumToAddPassBase<SumToAddPass> {
  void transform() override { rewriteEachOp(getOperation(), sumToAdd); }
};

struct PadSumPass : impl::PadSumPassBase<PadSumPass> {
  void transform() override {
    rewriteEachOp(getOperation(), joinPaddedTerms<AddOp>, joinPaddedTerms<SumOp>);
  }
};

struct NegativeOneScalePass : impl::NegativeOneScalePassBase<NegativeOneScalePass> {
  void transform() override { rewriteEachOp(getOperation(), scaleToNegation); }
};

struct ExpandCastPass : impl::ExpandCastPassBase<ExpandCastPass> {
  void transform() override { rewriteEachOp(getOperation(), castBeforeBroadcast); }
};

} // namespace
} // namespace benday
