#include "NarrowFactors.h"

#include "benday/Dialect/Tensor.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/ADT/SetVector.h"

namespace benday::fusion {

static bool widensHalves(Operation *op) {
  if (!mlir::isa_and_present<CastOp>(op) || !elementTypeOf(op->getResult(0)).isF32())
    return false;
  mlir::Type source = elementTypeOf(op->getOperand(0));
  return source.isF16() || source.isBF16();
}

static bool isSummedProduct(Operation *op) {
  return mlir::isa<MulOp>(op) && op->hasOneUse() && mlir::isa<ReduceOp>(*op->user_begin());
}

bool isNarrowFactor(Value value) {
  Operation *op = value.getDefiningOp();
  return widensHalves(op) && op->hasOneUse() && isSummedProduct(*op->user_begin()) &&
         op->getBlock() == op->user_begin()->getBlock();
}

static bool hasFewReaders(Value factor) {
  constexpr int64_t kManyReaders = 8;
  auto spread = factor.getDefiningOp<BroadcastOp>();
  if (!spread)
    return true;
  Sizes added;
  Sizes after = shapeOf(factor), before = shapeOf(spread.getInput());
  for (auto [size, given] : llvm::zip_longest(llvm::reverse(after), llvm::reverse(before)))
    if (size != given)
      added.push_back(*size);
  return added.isFixed() && product(added).fixed() < kManyReaders;
}

/// Whether `op` holds the elements of its first operand, each about once, and else only zeros.
static bool rearranges(Operation *op) {
  if (auto padding = mlir::dyn_cast<PadOp>(op)) {
    auto filler = mlir::dyn_cast_or_null<mlir::FloatAttr>(splatOf(padding.getValue()));
    return filler && filler.getValue().isPosZero();
  }
  return isView(op) && !mlir::isa<WindowOp>(op);
}

/// What `wide` would be had its source not been widened, or null if there is no such source.
static Value narrowTwinOf(Value wide, llvm::DenseMap<Value, Value> &twins) {
  Operation *op = wide.getDefiningOp();
  if (widensHalves(op))
    return op->getOperand(0);
  if (twins.contains(wide) || !op || !rearranges(op))
    return twins.lookup(wide);
  Value source = narrowTwinOf(op->getOperand(0), twins);
  if (!source)
    return {};
  Builder builder(op->getLoc(), op);
  SmallVector<Value> operands{source};
  if (mlir::isa<PadOp>(op))
    operands.push_back(full(builder, dtypeOf(elementTypeOf(source)), {}, 0).value());
  auto type = tensorType(shapeOf(wide), elementTypeOf(source));
  return twins[wide] = mlir::clone(builder, op, type, operands)->getResult(0);
}

void readFactorsNarrow(Operation *function) {
  SmallVector<mlir::OpOperand *> factors;
  function->walk([&](MulOp op) {
    for (mlir::OpOperand &factor : op->getOpOperands())
      if (isSummedProduct(op) && hasFewReaders(factor.get()))
        factors.push_back(&factor);
  });

  llvm::DenseMap<Value, Value> twins;
  llvm::SetVector<Operation *> replaced;
  for (mlir::OpOperand *factor : factors)
    if (Value narrow = narrowTwinOf(factor->get(), twins)) {
      replaced.insert(factor->get().getDefiningOp());
      Builder builder(factor->getOwner()->getLoc(), factor->getOwner());
      factor->set(cast({builder, narrow}, DType::Float32).value());
    }
  while (!replaced.empty())
    if (Operation *op = replaced.pop_back_val(); op->use_empty()) {
      if (!widensHalves(op))
        replaced.insert(op->getOperand(0).getDefiningOp());
      op->erase();
    }
}

} // namespace benday::fusion
