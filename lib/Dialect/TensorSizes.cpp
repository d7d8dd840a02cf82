// What Tensor.h knows and requires of sizes. The IR is the only record of it.

#include "Create.h"

#include "benday/Support/Error.h"

#include <numeric>

namespace benday {

/// 2 * n - 3 >= 0 says no more than n - 2 >= 0.
static Size inLowestTerms(const Size &slack) {
  int64_t common = 0;
  for (const Size::Term &term : slack.terms())
    common = std::gcd(common, term.coefficient);
  return common > 1 ? floorDiv(slack, common) : slack;
}

/// Visits the ops that come before the builder's place, the nearest first, and those around it as
/// it leaves them, until `stops` holds for one.
static void lookBack(Builder &builder, llvm::function_ref<bool(Operation *, bool isAround)> stops) {
  mlir::Block *block = builder.getBlock();
  for (mlir::Block::iterator place = builder.getInsertionPoint(); block;) {
    for (Operation &op : llvm::reverse(llvm::make_range(block->begin(), place)))
      if (stops(&op, /*isAround=*/false))
        return;
    Operation *parent = block->getParentOp();
    if (!parent || stops(parent, /*isAround=*/true) || mlir::isa<mlir::func::FuncOp>(parent))
      return;
    block = parent->getBlock();
    place = parent->getIterator();
  }
}

bool isAtLeast(Builder &builder, const Size &size, const Size &least) {
  Size slack = inLowestTerms(size - least);
  bool isKnown = slack.least() >= 0;
  if (!isKnown && !slack.isFixed())
    lookBack(builder, [&](Operation *op, bool) {
      auto earlier = mlir::dyn_cast<RequireOp>(op);
      return isKnown = earlier && earlier.getSlack().terms() == slack.terms() &&
                       earlier.getSlack().constant() <= slack.constant();
    });
  return isKnown;
}

/// No kernel spans a requirement, so it goes as early as its symbols allow, beside the others. That
/// is before loops, but not before a branch, which may be there for this very reason.
static void addRequirement(Builder &builder, const Size &slack, const std::string &problem,
                           bool isHard = false) {
  if (slack.most() < 0)
    refuseFor(slack.isFixed() ? Need::Nothing : Need::FixedSizes, problem,
              "; check the shapes of the inputs");
  mlir::OpBuilder::InsertionGuard guard(builder);
  bool isFromData = slack.hasSymbolFrom(Symbol::Source::Data);
  lookBack(builder, [&](Operation *op, bool isAround) {
    if (isAround && mlir::isa<ScanOp>(op) && !slack.hasSymbolFrom(Symbol::Source::Loop)) {
      builder.setInsertionPoint(op);
      return false;
    }
    if (isAround)
      builder.setInsertionPointToStart(builder.getBlock());
    else if (mlir::isa<RequireOp, SizeOp>(op) || (isFromData && mlir::isa<IfOp>(op)))
      builder.setInsertionPointAfter(op);
    else
      return false;
    return true;
  });
  std::string node = describeNode(builder.getLoc());
  builder.create<RequireOp>(inLowestTerms(slack), node.empty() ? problem : node + ": " + problem,
                            isHard);
}

void requireAtLeast(Builder &builder, const Size &size, const Size &least,
                    const std::string &purpose) {
  if (!isAtLeast(builder, size, least))
    addRequirement(builder, size - least,
                   text("the size ", size, " must be at least ", least, " ", purpose));
}

void requireAtMost(Builder &builder, const Size &size, const Size &most, const std::string &purpose,
                   bool isHard) {
  if (!isAtLeast(builder, most, size))
    addRequirement(builder, most - size,
                   text("the size ", size, " must be at most ", most, " ", purpose), isHard);
}

bool assumeAtLeast(Builder &builder, const Size &size, const Size &least,
                   const std::string &purpose) {
  bool holds = isAtLeast(builder, size, least) ||
               (!isAtLeast(builder, least - 1, size) && (size - least).usual() >= 0);
  if (holds)
    requireAtLeast(builder, size, least, purpose);
  else
    requireAtMost(builder, size, least - 1, purpose);
  return holds;
}

Size agree(Builder &builder, const Size &a, const Size &b) {
  for (const Size &slack : {a - b, b - a})
    if (!isAtLeast(builder, slack, 0))
      addRequirement(builder, slack, text("the sizes ", a, " and ", b, " must be equal"));
  return simplerOf(a, b);
}

Tensor conform(Tensor x, const Sizes &shape) {
  Sizes sizes = x.shape();
  if (sizes == shape || sizes.size() != shape.size())
    return x;
  for (auto [size, wanted] : llvm::zip(sizes, shape))
    if (!(size - wanted).isFixed())
      agree(x.builder(), std::exchange(size, wanted), wanted);
  return slice(x, Sizes(x.rank(), 0), Ints(x.rank(), 1), sizes);
}

Size smaller(Builder &builder, const Size &a, const Size &b) {
  return isAtLeast(builder, a, b) ? b : isAtLeast(builder, b, a) ? a : smaller(a, b);
}

Size larger(Builder &builder, const Size &a, const Size &b) {
  return isAtLeast(builder, a, b) ? a : isAtLeast(builder, b, a) ? b : larger(a, b);
}

Size defineSize(Tensor count, const Symbol &symbol) {
  count.builder().create<SizeOp>(cast(reshape(count, {}), DType::Int64).value(), Size(symbol));
  return Size(symbol);
}

} // namespace benday
