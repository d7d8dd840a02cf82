#include "benday/Dialect/Contract.h"

#include "benday/Dialect/Shapes.h"
#include "benday/Support/Resources.h"

namespace benday {

using mlir::LogicalResult;
using mlir::WalkResult;

/// Whether planning can count the bytes of a tensor in an int64, with room to spare.
static bool isCountable(const Sizes &shape) {
  constexpr double kMostElements = 0x1p56;
  double count = 1;
  for (const Size &size : shape)
    count *= static_cast<double>(size == plainExtent() ? 1 : std::max<int64_t>(size.usual(), 1));
  return count <= kMostElements;
}

static LogicalResult verifyType(mlir::Type type, Operation *owner) {
  auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || (tensor.getEncoding() && !mlir::isa<SizesAttr>(tensor.getEncoding())) ||
      llvm::none_of(allDTypes(), [&](const DTypeInfo &info) {
        return typeOf(info.dtype, type.getContext()) == tensor.getElementType();
      }))
    return owner->emitError() << type << " is not one of benday's tensor types";
  if (!isCountable(sizesIn(tensor)))
    return owner->emitError() << type << " has too many elements; use smaller shapes";
  return mlir::success();
}

LogicalResult verifyTensorFunction(mlir::func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("should have a body of one block");
  llvm::DenseSet<mlir::Type> seen;
  auto areSound = [&](mlir::TypeRange types, Operation *owner) {
    return llvm::all_of(types, [&](mlir::Type type) {
      return !seen.insert(type).second || mlir::succeeded(verifyType(type, owner));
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

static bool isDefinedAround(Operation *op, const Symbol &symbol) {
  auto scan = op->getParentOfType<ScanOp>();
  return scan && ((scan.getLengths() && scan.getLiveRows() == Size(symbol)) ||
                  isDefinedAround(scan, symbol));
}

/// Puts `size` in place of each plain `?` within `root`.
static void replacePlainExtent(Operation *root, const Size &size) {
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](SizesAttr formulas) {
    Sizes sizes = formulas.getSizes();
    for (Size &each : sizes)
      each = each.replace([&](const Symbol &symbol) {
        return Size(symbol) == plainExtent() ? size : Size(symbol);
      });
    return SizesAttr::get(root->getContext(), sizes);
  });
  replacer.addReplacement([&](mlir::RankedTensorType type) {
    Sizes shape = sizesIn(type);
    std::ranges::replace(shape, plainExtent(), size);
    return type.getEncoding() ? type : tensorType(shape, type.getElementType());
  });
  auto replace = [&](Value value) { value.setType(replacer.replace(value.getType())); };
  root->walk([&](mlir::Block *block) {
    llvm::for_each(block->getArguments(), replace);
    for (Operation &op : *block) {
      llvm::for_each(op.getResults(), replace);
      replacer.replaceElementsIn(&op);
      if (auto number = mlir::dyn_cast<ExtentOp>(op); number && !number.getFormula())
        number.setFormulaAttr(SizesAttr::get(op.getContext(), size));
    }
  });
}

void spellOutSizes(mlir::ModuleOp module) {
  auto bound = module->getAttrOfType<mlir::IntegerAttr>(kExtentBoundAttr);
  module.walk([&](ScanOp scan) {
    if (!scan.getLengths() || scan.getLiveRows() != plainExtent())
      return;
    Size rows = shapeOf(scan.getLengths()).front();
    replacePlainExtent(scan,
                       loopSymbol("rows", rows == plainExtent() && bound ? bound.getInt() : rows));
  });
  if (bound)
    replacePlainExtent(module, Size(Symbol{"extent", bound.getInt()}));
}

LogicalResult verifyProgram(mlir::func::FuncOp function) {
  if (mlir::failed(verifyTensorFunction(function)))
    return mlir::failure();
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
    for (const Symbol &symbol : sizesUsedBy(op).symbols()) {
      if (Size(symbol) == plainExtent())
        return op->emitOpError("uses a plain '?', but the module has no ") << kExtentBoundAttr;
      if (symbol.source == Symbol::Source::Loop && !isDefinedAround(op, symbol))
        return op->emitOpError("uses the local symbol ") << symbol.name << " outside its scan";
    }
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
    mlir::InFlightDiagnostic report = mlir::emitError(place(), error.what());
    report.getUnderlyingDiagnostic()->getMetadata().emplace_back(int64_t{error.need.kind});
    return report;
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
