#include "NarrowFactors.h"

#include "benday/Dialect/Machine.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Fusion/Constness.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/ADT/SetVector.h"

namespace benday::fusion {

/// Whether `op`, which may be null, is a step from a narrow number to one of 32 bits.
static bool decodes(Operation *op) {
  if (mlir::isa_and_present<AndOp, ShiftRightOp>(op))
    return splatOf(op->getOperand(1)) && decodes(op->getOperand(0).getDefiningOp());
  if (!mlir::isa_and_present<CastOp, DequantizeOp>(op))
    return false;
  auto bitsOf = [](Value value) { return elementTypeOf(value).getIntOrFloatBitWidth(); };
  Value source = op->getOperand(0);
  return bitsOf(op->getResult(0)) == 32 &&
         (bitsOf(source) <= 16 || decodes(source.getDefiningOp()));
}

static bool isSummedProduct(Operation *op) {
  return isProduct(op) && op->hasOneUse() && mlir::isa<ReduceOp>(*op->user_begin());
}

static double countOf(Value value) {
  return static_cast<double>(elementCount(shapeOf(value).usual()));
}

/// Outside a sum, only a table is worth decoding in each call, and no bias.
static bool isLarge(Value value) {
  constexpr double kLeastTable = 8 * 1024;
  return countOf(value) >= kLeastTable;
}

static bool mayDecodeOperands(Operation *op) {
  return isSummedProduct(op) || (isElementwise(op) && !decodes(op) && isLarge(op->getResult(0)));
}

SmallVector<Operation *> decodersOf(Operation *op) {
  if (!mayDecodeOperands(op))
    return {};
  SmallVector<Operation *> found{op};
  for (size_t i = 0; i < found.size(); ++i)
    for (Value operand : found[i]->getOperands())
      if (Operation *source = operand.getDefiningOp();
          decodes(source) && source->hasOneUse() && source->getBlock() == op->getBlock())
        found.push_back(source);
  found.erase(found.begin());
  return found;
}

/// Whether `op` holds the elements of its first operand, each about once, and else only zeros.
static bool rearranges(Operation *op) {
  if (auto padding = mlir::dyn_cast<PadOp>(op)) {
    auto filler = mlir::dyn_cast_or_null<mlir::FloatAttr>(splatOf(padding.getValue()));
    return filler && filler.getValue().isPosZero();
  }
  return isView(op) && !mlir::isa<WindowOp>(op);
}

/// `view` of `source`, whose elements are of another type. An equal view serves again, since sums
/// share a kernel only if they share an operand.
static Value viewLike(Operation *view, Value source) {
  auto type = tensorType(shapeOf(view->getResult(0)), elementTypeOf(source));
  for (Operation *other : source.getUsers()) {
    if (!isView(view) || other->getName() != view->getName() ||
        other->getBlock() != view->getBlock() || other->getResult(0).getType() != type ||
        other->getAttrDictionary() != view->getAttrDictionary())
      continue;
    if (view->isBeforeInBlock(other))
      other->moveBefore(view);
    return other->getResult(0);
  }
  Builder builder(view->getLoc(), view);
  SmallVector<Value> operands{source};
  if (mlir::isa<PadOp>(view))
    operands.push_back(full(builder, dtypeOf(elementTypeOf(source)), {}, 0).value());
  return mlir::clone(builder, view, type, operands)->getResult(0);
}

namespace {

/// An operand that shows the result of `decoder` through `views`, the last one first.
struct NarrowFactor {
  static std::optional<NarrowFactor> of(mlir::OpOperand &use) {
    NarrowFactor factor{.use = &use, .decoder = use.get().getDefiningOp()};
    for (; factor.decoder && rearranges(factor.decoder);
         factor.decoder = factor.decoder->getOperand(0).getDefiningOp())
      factor.views.push_back(factor.decoder);
    return decodes(factor.decoder) && factor.canSink() ? std::optional(factor) : std::nullopt;
  }

  /// Padding needs a zero that stays zero. Scales that differ would be stored for each element
  /// where a reshape merges their axis with another.
  bool canSink() const {
    auto axesOf = [](Value value) { return rankOf(value) - llvm::count(shapeOf(value), 1); };
    bool hasParameters = !llvm::all_of(decoder->getOperands().drop_front(), splatOf);
    return llvm::none_of(views, [&](Operation *view) {
      if (mlir::isa<PadOp>(view))
        return !mlir::isa<CastOp>(decoder);
      return hasParameters && mlir::isa<ReshapeOp>(view) &&
             axesOf(view->getResult(0)) < axesOf(view->getOperand(0));
    });
  }

  /// How many terms usually read each element.
  double readers() const {
    double count = 1;
    for (Operation *view : llvm::make_filter_range(views, llvm::IsaPred<BroadcastOp>))
      count *= countOf(view->getResult(0)) / std::max(countOf(view->getOperand(0)), 1.0);
    return count;
  }

  /// Whether decoding takes so many instructions that the sum would wait for them.
  bool isCostly(const Machine &machine) const {
    mlir::Type source = elementTypeOf(decoder->getOperand(0));
    return !source.isInteger() && !source.isBF16() && (!source.isF16() || machine.halfOps > 1);
  }

  /// `value` as the reader sees it, with the views beneath the decoding.
  Value sunk(Value value) const {
    Operation *op = value.getDefiningOp();
    if (!decodes(op)) {
      for (Operation *view : llvm::reverse(views))
        value = viewLike(view, value);
      return value;
    }
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value each) { return sunk(each); });
    Builder builder(op->getLoc(), use->getOwner());
    auto type = tensorType(shapeOf(use->get()), elementTypeOf(value));
    return mlir::clone(builder, op, type, operands)->getResult(0);
  }

  mlir::OpOperand *use;
  Operation *decoder;
  SmallVector<Operation *> views;
};

} // namespace

/// The factors to read narrow.
static SmallVector<NarrowFactor> chooseFactors(Operation *function) {
  constexpr double kManyReaders = 8, kMostWidenedWeights = 32 * 1024;
  SmallVector<NarrowFactor> factors;
  function->walk([&](Operation *op) {
    for (mlir::OpOperand &use : op->getOpOperands())
      if (auto factor = mayDecodeOperands(op) ? NarrowFactor::of(use) : std::nullopt)
        factors.push_back(*factor);
  });
  std::ranges::stable_sort(factors, std::greater(), &NarrowFactor::readers);

  Machine machine = machineOf(function);
  Constness isConstant(function);
  double room = machine.hasCache() ? kMostWidenedWeights : 0;
  llvm::erase_if(factors, [&](const NarrowFactor &factor) {
    Operation *reader = factor.use->getOwner();
    if (!isSummedProduct(reader))
      return isConstant(reader) ||
             !llvm::all_of(factor.decoder->getOperands(), std::cref(isConstant)) ||
             !isLarge(factor.decoder->getResult(0)) || factor.isCostly(machine);
    if (factor.readers() < kManyReaders)
      return false;
    if (!isConstant(factor.decoder) || factor.isCostly(machine))
      return true;
    double count = countOf(factor.decoder->getResult(0));
    if (count > room)
      return false;
    room -= count;
    return true;
  });
  return factors;
}

/// Erases those of `ops` that nothing uses, and what only they have used.
static void eraseUnused(llvm::SetVector<Operation *> ops) {
  while (!ops.empty())
    if (Operation *op = ops.pop_back_val(); op->use_empty() && (decodes(op) || rearranges(op))) {
      for (Value operand : op->getOperands())
        if (Operation *source = operand.getDefiningOp())
          ops.insert(source);
      op->erase();
    }
}

void readFactorsNarrow(Operation *function) {
  llvm::SetVector<Operation *> replaced;
  for (const NarrowFactor &factor : chooseFactors(function)) {
    replaced.insert(factor.use->get().getDefiningOp());
    factor.use->set(factor.sunk(factor.decoder->getResult(0)));
  }
  eraseUnused(std::move(replaced));
}

void dequantizeAtReaders(Operation *function) {
  Constness isConstant(function);
  SmallVector<DequantizeOp> ops;
  function->walk([&](DequantizeOp op) {
    if (!isConstant(op.getResult()))
      ops.push_back(op);
  });
  for (DequantizeOp op : ops)
    for (Operation *user : llvm::SetVector<Operation *>(op->user_begin(), op->user_end()))
      if (!llvm::all_equal(op->getUsers()) && user->getBlock() == op->getBlock() &&
          (isElementwise(user) || mlir::isa<ReduceOp>(user)))
        user->replaceUsesOfWith(op, mlir::OpBuilder(user).clone(*op)->getResult(0));
}

} // namespace benday::fusion
