#include "benday/Fusion/Constness.h"

#include "benday/Dialect/Machine.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Fusion/Passes.h"
#include "benday/Support/Resources.h"

namespace benday {

#define GEN_PASS_DEF_SPLITSUMSPASS
#include "benday/Fusion/Passes.h.inc"

/// How many results of `reduce` usually read each element of `factor`.
static int64_t readersOf(Value factor, ReduceOp reduce) {
  auto spread = factor.getDefiningOp<BroadcastOp>();
  if (!spread)
    return 1;
  Sizes shape = shapeOf(factor), before = shapeOf(spread.getInput());
  before.insert(before.begin(), shape.size() - before.size(), 1);
  int64_t readers = 1;
  for (int64_t axis : dropAxes(axisRange(0, std::ssize(shape)), reduce.getAxes()))
    if (before[axis] == 1)
      readers *= shape.usual()[axis];
  return readers;
}

static void splitSum(ReduceOp op, int64_t mostTerms) {
  constexpr int64_t kMostParts = 64;
  /// A short call leaves the later parts without terms, but still passes over their results.
  constexpr int64_t kMostOpenParts = 4;
  /// Fewer than this make one tile, which reads everything once.
  constexpr int64_t kManyReaders = 8;
  auto products = op.getInput().getDefiningOp<MulOp>();
  if (op.getCombiner() != Combiner::Sum || !products || !elementTypeOf(op).isF32() ||
      op.getAxes().empty())
    return;
  Sizes terms = permute(shapeOf(products), op.getAxes());
  if (readersOf(products.getLhs(), op) < kManyReaders ||
      readersOf(products.getRhs(), op) < kManyReaders)
    return;
  Shape sizes = terms.usual();
  int64_t parts = std::min(llvm::divideCeilSigned(elementCount(sizes), mostTerms),
                           terms.isFixed() ? kMostParts : kMostOpenParts);
  auto size = llvm::find_if(sizes, [&](int64_t each) { return each >= parts; });
  if (parts < 2 || size == sizes.end())
    return;

  requireRoom("planning");
  Builder builder(op.getLoc(), op);
  int64_t axis = op.getAxes()[size - sizes.begin()];
  int64_t length = llvm::divideCeilSigned(*size, parts);
  Tensor total;
  for (int64_t start = 0; start < *size; start += length) {
    Size whole = shapeOf(products)[axis], first = smaller(whole, start);
    Size end = start + length < *size ? smaller(whole, start + length) : whole;
    auto part = [&](Value factor) { return narrow({builder, factor}, axis, first, end - first); };
    Tensor some = part(products.getLhs()) * part(products.getRhs());
    Tensor partial(builder, builder.create<ReduceOp>(op.getType(), Combiner::Sum, some.value(),
                                                     op.getAxes(), op.getLanesAttr()));
    total = total ? total + partial : partial;
  }
  op.replaceAllUsesWith(total.value());
  op.erase();
}

namespace {

struct SplitSumsPass : impl::SplitSumsPassBase<SplitSumsPass> {
  void transform() override {
    Constness isConstant(getOperation());
    SmallVector<ReduceOp> sums;
    getOperation().walk([&](ReduceOp op) {
      if (!isConstant(op.getResult()))
        sums.push_back(op);
    });
    int64_t mostTerms = machineOf(getOperation()).panelTerms;
    for (ReduceOp sum : sums)
      splitSum(sum, mostTerms);
  }
};

} // namespace
} // namespace benday
