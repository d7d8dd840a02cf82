#include "benday/Dialect/Contract.h"

#include "benday/Dialect/Shapes.h"
#include "benday/Support/Resources.h"

namespace benday {

using mlir::LogicalResult;
using mlir::WalkResult;

/// Whether every count of bytes and every stride within `type` fits an int64, with room to spare.
static bool isCountable(mlir::RankedTensorType type, int64_t bound) {
  constexpr double kMostElements = 0x1p56;
  double count = 1;
  for (int64_t size : type.getShape())
    count *= static_cast<double>(std::max<int64_t>(size == kExtent ? bound : size, 1));
  return count <= kMostElements;
}

static LogicalResult verifyType(mlir::Type type, int64_t bound, Operation *owner) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() || llvm::none_of(allDTypes(), [&](const DTypeInfo &info) {
        return typeOf(info.dtype, type.getContext()) == tensor.getElementType();
      }))
    return owner->emitError() << type << " is not one of benday's tensor types";
  if (!isCountable(tensor, bound))
    return owner->emitError() << type << " has too many elements; use smaller shapes";
  return mlir::success();
}

LogicalResult verifyTensorFunction(mlir::func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("should have a body of one block");
  auto module = function->getParentOfType<mlir::ModuleOp>();
  int64_t bound = module ? extentBoundOf(module) : 1;
  llvm::DenseSet<mlir::Type> seen;
  auto areSound = [&](mlir::TypeRange types, Operation *owner) {
    return llvm::all_of(types, [&](mlir::Type type) {
      return !seen.insert(type).second || mlir::succeeded(verifyType(type, bound, owner));
    });
  };
  WalkResult result = function.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation *op) {
    if (!mlir::isa_and_present<BendayDialect>(op->getDialect()) &&
        !mlir::isa<mlir::func::ReturnOp>(op))
      return WalkResult(op->emitOpError("is not one of benday's ops; run this pass before "
                                        "--benday-lower-to-linalg"));
    return WalkResult(mlir::success(areSound(op->getResultTypes(), op)));
  });
  return mlir::success(!result.wasInterrupted() && areSound(function.getArgumentTypes(), function));
}

/// Whether `op` makes or reads the call's extent, and not the count of rows of a ragged scan.
static bool usesExtent(Operation *op) {
  for (auto scan = op->getParentOfType<ScanOp>(); scan; scan = scan->getParentOfType<ScanOp>())
    if (scan.getLengths())
      return false;
  auto function = mlir::dyn_cast<mlir::func::FuncOp>(op);
  mlir::ValueRange values = function ? mlir::ValueRange(function.getArguments()) : op->getResults();
  return mlir::isa<ExtentOp>(op) || llvm::any_of(values, [](Value value) {
           return llvm::is_contained(shapeOf(value), kExtent);
         });
}

LogicalResult verifyProgram(mlir::func::FuncOp function) {
  if (mlir::failed(verifyTensorFunction(function)))
    return mlir::failure();
  bool isBounded = function->getParentOp()->hasAttr(kExtentBoundAttr);
  llvm::DenseMap<mlir::StringAttr, mlir::Type> weights;
  llvm::DenseSet<mlir::StringAttr> states;
  llvm::DenseSet<Value> updated;

  auto verifyWeight = [&](Operation *op, mlir::StringAttr name) -> LogicalResult {
    mlir::Type type = op->getResult(0).getType();
    if (name && weights.try_emplace(name, type).first->second != type)
      return op->emitOpError("reads the weight ") << name << ", which is " << weights[name];
    return mlir::success();
  };
  auto verify = [&](Operation *op) -> LogicalResult {
    if (!isBounded && usesExtent(op))
      return op->emitOpError("uses the run-time extent, but the module has no ")
             << kExtentBoundAttr;
    if (auto update = mlir::dyn_cast<UpdateOp>(op);
        update && !updated.insert(update.getState()).second)
      return op->emitOpError("updates a state for the second time");
    if (auto state = mlir::dyn_cast<StateOp>(op)) {
      if (!states.insert(state.getNameAttr()).second)
        return op->emitOpError("declares ") << state.getNameAttr() << " for the second time";
      return verifyWeight(op, state.getInitialAttr());
    }
    auto weight = mlir::dyn_cast<WeightOp>(op);
    return weight ? verifyWeight(op, weight.getNameAttr()) : mlir::success();
  };
  WalkResult result = function.walk<mlir::WalkOrder::PreOrder>(
      [&](Operation *op) { return WalkResult(verify(op)); });
  return mlir::failure(result.wasInterrupted());
}

LogicalResult reportRefusals(llvm::function_ref<void()> work,
                             llvm::function_ref<mlir::Location()> place) {
  try {
    work();
    return mlir::success();
  } catch (const Error &error) {
    return mlir::emitError(place(), error.what());
  } catch (const OutOfMemory &error) {
    return mlir::emitError(place(), error.what());
  } catch (const std::bad_alloc &) {
    return mlir::emitError(place(), "out of memory; free some, or raise the process's limit");
  }
}

void TensorPass::runOnOperation() {
  mlir::func::FuncOp function = getOperation();
  if (mlir::failed(verifyTensorFunction(function)) ||
      mlir::failed(reportRefusals([&] { transform(); }, [&] { return function.getLoc(); })))
    signalPassFailure();
}

} // namespace benday
