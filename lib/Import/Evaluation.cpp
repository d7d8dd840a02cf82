#include "Evaluation.h"

#include "benday/Dialect/Folding.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace benday {

using namespace importing;

Ancestry::Ancestry(Value value) : root(value) {
  llvm::DenseSet<Value> visited;
  llvm::DenseSet<Operation *> entered;
  // A value is pushed again, marked as finished, beneath what it is computed from.
  SmallVector<std::pair<Value, bool>> stack{{value, false}};
  while (!stack.empty()) {
    auto [next, isFinished] = stack.pop_back_val();
    Operation *op = next.getDefiningOp();
    if (isFinished) {
      ops.push_back(op);
      continue;
    }
    if (!visited.insert(next).second || (op && !entered.insert(op).second))
      continue;
    if (!op) {
      auto argument = mlir::cast<mlir::BlockArgument>(next);
      if (mlir::isa<mlir::func::FuncOp>(argument.getOwner()->getParentOp()))
        inputs.push_back(argument);
      else
        readsStep = true;
      continue;
    }
    usesExtent |= mlir::isa<ExtentOp>(op) || !sizesUsedBy(op).isFixed();
    readsState |= mlir::isa<StateOp>(op);
    stack.emplace_back(next, true);
    llvm::SetVector<Value> operands(op->operand_begin(), op->operand_end());
    mlir::getUsedValuesDefinedAbove(op->getRegions(), operands);
    for (Value operand : operands)
      stack.emplace_back(operand, false);
  }
}

bool Ancestry::followsFromSmallInputs() const {
  return !inputs.empty() && !readsState && !readsStep && llvm::all_of(inputs, [](Value input) {
    auto type = mlir::cast<mlir::ShapedType>(input.getType());
    return type.hasStaticShape() && type.getNumElements() <= kMaxFoldedElements;
  });
}

void Ancestry::addWeightsTo(std::set<std::string> &names) const {
  for (Operation *op : ops)
    op->walk([&](WeightOp weight) { names.insert(weight.getName().str()); });
}

void Ancestry::hoistOutOf(Operation *outer) const {
  for (Operation *op : ops)
    if (outer->isProperAncestor(op))
      op->moveBefore(outer);
}

mlir::OwningOpRef<mlir::ModuleOp> extractModule(ArrayRef<Operation *> ops, mlir::ValueRange inputs,
                                                mlir::ValueRange outputs) {
  mlir::Location location = ops.back()->getLoc();
  mlir::OwningOpRef module = mlir::ModuleOp::create(location);
  auto builder = mlir::ImplicitLocOpBuilder::atBlockEnd(location, module->getBody());
  auto function = builder.create<mlir::func::FuncOp>(
      "main", builder.getFunctionType(inputs.getTypes(), outputs.getTypes()));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  mlir::IRMapping mapping;
  mapping.map(inputs, function.getArguments());
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  builder.create<mlir::func::ReturnOp>(
      llvm::map_to_vector(outputs, [&](Value output) { return mapping.lookup(output); }));
  return module;
}

Array Ancestry::evaluate(const std::string &what, const ImportOptions &options,
                         const WeightStore &weights) const {
  if (auto constant = root.getDefiningOp<ConstantOp>())
    return arrayOf(mlir::cast<mlir::DenseElementsAttr>(constant.getValue()));
  if (auto weight = root.getDefiningOp<WeightOp>())
    return weights.at(weight.getName());
  if (isConstant())
    return options.evaluate(*extractModule(ops, {}, root), weights);

  if (readsStep)
    refuseFor(Need::Unrolling, what +
                                   " changes from one step of a loop to the next, but it decides a "
                                   "shape; export the model with shapes that stay the same");
  if (readsState)
    refuse(what, " changes from one call to the next, but it decides a shape; "
                 "export the model with shapes that stay the same");
  if (inputs.empty())
    refuseFor(Need::FixedSizes, what +
                                    " depends on a size that is left to run time, but it decides "
                                    "a shape; give that axis a fixed size");
  std::vector<std::string> names;
  for (mlir::BlockArgument input : inputs) {
    auto function = mlir::cast<mlir::func::FuncOp>(input.getOwner()->getParentOp());
    names.push_back(
        function.getArgAttrOfType<mlir::StringAttr>(input.getArgNumber(), kNameAttr).str());
  }
  std::string message = text(what, " decides a shape, but depends on the values of the input \"",
                             llvm::join(names, "\" and \""), "\"");
  if (!followsFromSmallInputs())
    refuseFor(Need::Parts, message, "; ", kPartsRemedy.str());
  refuseFor({Need::Values, names}, message, "; fix it with --const or constants=");
}

} // namespace benday
