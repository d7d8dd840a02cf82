#include "Gates.h"

#include "benday/Dialect/Tensor.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace benday::fusion {

static bool isReadInBlocks(Operation *op) {
  constexpr size_t kMostBlocks = 4;
  Sizes whole = shapeOf(op->getResult(0));
  llvm::SmallDenseSet<int64_t> blocks;
  for (Operation *user : op->getUsers()) {
    auto part = mlir::dyn_cast<SliceOp>(user);
    if (!part || blocks.size() == kMostBlocks || part->getBlock() != op->getBlock() ||
        part.getType() != op->user_begin()->getResultTypes().front() || whole.empty() ||
        !Sizes{whole.back(), shapeOf(part).back(), part.getStarts().back()}.isFixed())
      return false;
    int64_t width = shapeOf(part).back().fixed(), start = part.getStarts().back().fixed();
    if (shapeOf(part).drop_back() != whole.drop_back() || width == 0 || start % width != 0 ||
        llvm::count(part.getSteps(), 1) != std::ssize(part.getSteps()) ||
        !blocks.insert(start).second)
      return false;
  }
  return true;
}

/// Before: slice(f(a, b))    After: f(slice(a), slice(b)), or for a product f(a, slice(b))
static void distributeOverBlocks(Operation *op) {
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto part = mlir::cast<SliceOp>(user);
    Builder builder(op->getLoc(), part);
    Tensors operands = tensorsOf(builder, op->getOperands());
    for (Tensor &operand : llvm::drop_begin(operands, mlir::isa<MatMulOp>(op) ? 1 : 0))
      operand = narrow(operand, -1, part.getStarts().back(), shapeOf(part).back());
    part->replaceAllUsesWith(mlir::clone(builder, op, part.getType(), valuesOf(operands)));
    part.erase();
  }
  op->erase();
}

/// A product over a few inputs, such as one sample of audio, would be a kernel of its own in each
/// step. Written out, it joins the kernel of the recurrent product.
static void writeOut(MatMulOp op) {
  constexpr int64_t kMostTerms = 4;
  if (!shapeOf(op.getRhs()).isFixed())
    return;
  Shape shape = shapeOf(op.getRhs()).fixed();
  if (shape.size() != 2 || shape[0] < 1 || shape[0] > kMostTerms || shape[1] < 1 ||
      !elementTypeOf(op).isF32())
    return;
  Builder builder(op.getLoc(), op);
  // Flattening lays each row out in one piece.
  Tensor x(builder, op.getLhs()), rows = reshape({builder, op.getRhs()}, product(shape));
  Tensor total;
  for (int64_t k : llvm::seq(shape[0])) {
    Tensor term = narrow(x, -1, k, 1) * narrow(rows, 0, k * shape[1], shape[1]);
    total = total ? total + term : term;
  }
  op.replaceAllUsesWith(total.value());
  op.erase();
}

void separateGates(Operation *function) {
  auto isInStep = [](Operation *op) { return mlir::isa<ScanOp>(op->getParentOp()); };
  function->walk([&](MatMulOp op) {
    if (isInStep(op))
      writeOut(op);
  });
  // What follows a product is better left in that product's kernel.
  auto isMatMul = [](Value value) { return value.getDefiningOp<MatMulOp>() != nullptr; };
  SmallVector<Operation *> ops;
  function->walk([&](Operation *op) {
    if (mlir::isa<MatMulOp>(op) ||
        (isInStep(op) && isElementwise(op) && llvm::none_of(op->getOperands(), isMatMul)))
      ops.push_back(op);
  });
  for (Operation *op : llvm::reverse(ops))
    if (isReadInBlocks(op))
      distributeOverBlocks(op);
}

} // namespace benday::fusion
