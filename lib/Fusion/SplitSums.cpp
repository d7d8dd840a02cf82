#include "Products.h"

#include "benday/Dialect/Machine.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Fusion/Constness.h"
#include "benday/Fusion/Passes.h"
#include "benday/Support/Resources.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_SPLITSUMSPASS
#include "benday/Fusion/Passes.h.inc"

static void splitSum(ReduceOp op, int64_t mostTerms) {
  constexpr int64_t kMostParts = 64;
  /// A short call leaves the later parts without terms, but still passes over their results.
  constexpr int64_t kMostOpenParts = 4;
  /// Fewer than this make one tile, which reads everything once.
  constexpr int64_t kManyReaders = 8;
  Operation *products = op.getInput().getDefiningOp();
  if (op.getCombiner() != Combiner::Sum || !isProduct(products) || !elementTypeOf(op).isF32() ||
      op.getAxes().empty())
    return;
  Sizes terms = permute(shapeOf(op.getInput()), op.getAxes());
  if (readersOf(products->getOperand(0), op) < kManyReaders ||
      readersOf(products->getOperand(1), op) < kManyReaders)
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
    Size whole = shapeOf(op.getInput())[axis], first = smaller(whole, start);
    Size end = start + length < *size ? smaller(whole, start + length) : whole;
    auto part = [&](Value factor) { return narrow({builder, factor}, axis, first, end - first); };
    SmallVector<Value> factors = valuesOf(llvm::map_to_vector(products->getOperands(), part));
    auto type = tensorType(shapeOf(factors.front()), builder.getF32Type());
    Value some = mlir::clone(builder, products, type, factors)->getResult(0);
    Tensor partial(builder, builder.create<ReduceOp>(op.getType(), Combiner::Sum, some,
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
