#include "benday/Dialect/Machine.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Fusion/Constness.h"
#include "benday/Fusion/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace benday {

#define GEN_PASS_DEF_AVOIDDOUBLESPASS
#include "benday/Fusion/Passes.h.inc"

static bool isDouble(Value value) { return elementTypeOf(value).isF64(); }

/// A copy of `op` on `operands`, which gives float32 where `op` gives float64.
static Value cloneNarrow(Builder &builder, Operation *op, ArrayRef<Value> operands) {
  Value result = op->getResult(0);
  mlir::Type type =
      isDouble(result) ? tensorType(shapeOf(result), builder.getF32Type()) : result.getType();
  if (mlir::isa<CastOp>(op) && operands.front().getType() == type)
    return operands.front();
  return mlir::clone(builder, op, type, operands)->getResult(0);
}

/// The conversion goes beneath the views, so that it stores no more than the constant has.
static Value narrowConstant(Builder &builder, Value constant) {
  Operation *op = constant.getDefiningOp();
  return isView(op) ? cloneNarrow(builder, op, narrowConstant(builder, op->getOperand(0)))
                    : cast({builder, constant}, DType::Float32).value();
}

namespace {

struct AvoidDoublesPass : impl::AvoidDoublesPassBase<AvoidDoublesPass> {
  void transform() override {
    if (machineOf(getOperation()).floatBytes == 8)
      return;
    Constness isConstant(getOperation());
    llvm::DenseMap<Value, Value> narrowed;
    auto canNarrow = [&](Value operand) {
      return !isDouble(operand) || narrowed.contains(operand) || isConstant(operand);
    };
    getOperation().walk([&](Operation *op) {
      if (op->getNumResults() != 1 || op->getNumRegions() > 0 || mlir::isa<BitcastOp>(op) ||
          isConstant(op))
        return;
      auto conversion = mlir::dyn_cast<CastOp>(op);
      bool follows =
          llvm::any_of(op->getOperands(), [&](Value each) { return narrowed.contains(each); });
      bool starts = conversion && conversion.getLazy() && isDouble(conversion);
      if (!(follows || starts) || !llvm::all_of(op->getOperands(), canNarrow))
        return;
      Builder builder(op->getLoc(), op);
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return !isDouble(operand) || narrowed.contains(operand)
                   ? narrowed.lookup_or(operand, operand)
                   : narrowConstant(builder, operand);
      });
      Value result = op->getResult(0), twin = cloneNarrow(builder, op, operands);
      if (isDouble(result))
        narrowed[result] = twin;
      else
        result.replaceAllUsesWith(twin);
    });
  }
};

} // namespace
} // namespace benday
