#include "Activations.h"
#include "Products.h"

#include "benday/Dialect/Machine.h"
#include "benday/Fusion/Constness.h"
#include "benday/Fusion/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_ROUNDPRODUCTSPASS
#include "benday/Fusion/Passes.h.inc"

/// Whether `value` shows some elements more than once, so that a copy of it would be too large.
static bool repeats(Value value) {
  Operation *op = value.getDefiningOp();
  return op && isView(op) && (mlir::isa<BroadcastOp, WindowOp>(op) || repeats(op->getOperand(0)));
}

/// The axis of the input of `view` that is `axis` of its result, if there is one.
static std::optional<int64_t> axisBefore(Operation *view, int64_t axis) {
  Sizes before = shapeOf(view->getOperand(0)), after = shapeOf(view->getResult(0));
  if (auto permuted = mlir::dyn_cast<TransposeOp>(view))
    return permuted.getPerm()[axis];
  for (int64_t each : llvm::seq(std::ssize(before))) {
    bool isSame = false;
    if (auto windows = mlir::dyn_cast<WindowOp>(view))
      isSame = each == axis && each < std::ssize(before) - std::ssize(windows.getSizes());
    else if (mlir::isa<BroadcastOp>(view))
      isSame = std::ssize(before) - each == std::ssize(after) - axis;
    else if (mlir::isa<ReshapeOp>(view))
      isSame = product(before.take_front(each)) == product(after.take_front(axis));
    if (isSame && before[each] == after[axis])
      return each;
  }
  return std::nullopt;
}

static bool canPair(Value value, int64_t axis) {
  if (!repeats(value))
    return true;
  std::optional<int64_t> before = axisBefore(value.getDefiningOp(), axis);
  return before && canPair(value.getDefiningOp()->getOperand(0), *before);
}

/// Takes `op` and the views before it out of the loops in which they do not change.
static void hoist(Operation *op) {
  Operation *source = op->getOperand(0).getDefiningOp();
  if (source && isView(source))
    hoist(source);
  while (mlir::isa<ScanOp>(op->getParentOp()) && sizesUsedBy(op).isFixed() &&
         op->getOperand(0).getParentBlock() != op->getBlock())
    op->moveBefore(op->getParentOp());
}

/// `x` in bfloat16, with the neighbours along `axis` joined into words.
static Tensor inPairs(Tensor x, int64_t axis) {
  Builder &builder = x.builder();
  if (repeats(x.value())) {
    Operation *view = x.value().getDefiningOp();
    Tensor fewer = inPairs({builder, view->getOperand(0)}, *axisBefore(view, axis));
    auto type =
        tensorType(setAxes(x.shape(), axis, ceilDiv(x.size(axis), 2)), builder.getI32Type());
    return {builder, mlir::clone(builder, view, type, fewer.value())->getResult(0)};
  }
  Tensor halves = convertAtOrigin(
      x, [](Tensor each) { return bitcast(castLazily(each, DType::BFloat16), DType::Int16); });
  Tensor pairs = words(moveAxis(halves, axis, -1), 2);
  hoist(pairs.value().getDefiningOp());
  return moveAxis(pairs, -1, axis);
}

namespace {

class Rounder {
public:
  explicit Rounder(Operation *function) : isConstant(function), machine(machineOf(function)) {}

  Tensor round(Builder &builder, Operation *op) const {
    auto total = mlir::dyn_cast<ReduceOp>(op);
    auto terms = total ? total.getInput().getDefiningOp<MulOp>() : MulOp();
    if (!terms || !total.getLanes() || !elementTypeOf(total).isF32() || isConstant(op) ||
        llvm::any_of(terms.getOperands(), [&](Value each) { return isQuantized(each); }))
      return {};
    Tensors factors = tensorsOf(builder, terms.getOperands());
    auto sumOf = [&](Tensor each) {
      return sum(each, total.getAxes(), static_cast<int64_t>(*total.getLanes()));
    };
    if (std::optional<int64_t> axis = axisOfPairs(total, terms)) {
      Tensor left = inPairs(factors[0], *axis);
      return sumOf(dotOfBfloats(left, inPairs(factors[1], *axis)));
    }
    bool hasWeights = false;
    for (auto [factor, other] : llvm::zip(factors, std::array{terms.getRhs(), terms.getLhs()})) {
      if (!isConstant(factor.value()) || !isWorthHalving(factor.value(), other, total))
        continue;
      hasWeights = true;
      factor = convertAtOrigin(
          factor, [](Tensor each) { return cast(cast(each, DType::BFloat16), DType::Float32); });
    }
    return hasWeights ? sumOf(factors[0] * factors[1]) : Tensor();
  }

private:
  /// Such weights would grow.
  bool isQuantized(Value factor) const {
    Operation *origin = originOf(factor).getDefiningOp();
    return isConstant(factor) && mlir::isa_and_present<CastOp, DequantizeOp>(origin) &&
           (elementTypeOf(origin->getOperand(0)).isInteger() ||
            elementTypeOf(origin->getOperand(0)).getIntOrFloatBitWidth() < 16);
  }

  /// Not so the few weights of a depthwise convolution, nor those for which widening would be the
  /// slowest part.
  bool isWorthHalving(Value weights, Value other, ReduceOp total) const {
    constexpr int64_t kFewWeights = 8 * 1024, kUncachedWeights = 8 * 1024 * 1024;
    int64_t count = elementCount(shapeOf(originOf(weights)).usual());
    int64_t rows = elementCount(shapeOf(weights).usual()) / std::max<int64_t>(count, 1);
    auto loop = total->getParentOfType<ScanOp>();
    if (readersOf(other, total) == 1 || (machine.hasCache() && loop && count <= kFewWeights))
      return false;
    // A single row of so many waits for the memory, and has time to widen them.
    return machine.bfloatReaders == 1 || (rows == 1 && count >= kUncachedWeights) ||
           rows * (loop ? loop.getLength().usual() : 1) >= machine.bfloatReaders;
  }

  /// The longest axis of the sum that has pairs. What each call must round needs several readers
  /// to pay for that.
  std::optional<int64_t> axisOfPairs(ReduceOp total, MulOp terms) const {
    constexpr int64_t kLeastReaders = 8;
    if (machine.bfloatTerms != 2 || llvm::any_of(terms.getOperands(), [&](Value factor) {
          return !isConstant(factor) && readersOf(factor, total) < kLeastReaders;
        }))
      return std::nullopt;
    Shape sizes = shapeOf(terms).usual();
    std::optional<int64_t> best;
    for (int64_t axis : total.getAxes())
      if (sizes[axis] > (best ? sizes[*best] : 1) && canPair(terms.getLhs(), axis) &&
          canPair(terms.getRhs(), axis))
        best = axis;
    return best;
  }

  Constness isConstant;
  Machine machine;
};

struct RoundProductsPass : impl::RoundProductsPassBase<RoundProductsPass> {
  void transform() override {
    Rounder rounder(getOperation());
    replaceEachOp(getOperation(), std::bind_front(&Rounder::round, &rounder));
  }
};

} // namespace
} // namespace benday
