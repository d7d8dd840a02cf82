#include "ChosenResults.h"

#include "mlir/IR/Builders.h"

namespace benday::driver {

void requestResults(const ModelFile &model, ArrayRef<std::string> results, ImportOptions &import) {
  std::set<std::string> known = model.tensorNames();
  import.wantsOutputs = false;
  for (llvm::StringRef name : results) {
    if (known.contains(name.str()))
      import.alsoNeeded.push_back(name.str());
    else if (name.consume_front(kGradientPrefix) && known.contains(name.str()))
      import.watched.push_back(name.str());
  }
}

std::vector<std::string> gradientsAmongResults(const ImportedGraph &graph, Value loss,
                                               const ImportOptions &import) {
  llvm::DenseSet<Value> sources = differentiableSources(loss);
  std::vector<std::string> names = import.watched;
  std::erase_if(names,
                [&](const auto &name) { return !sources.contains(graph.tensors.lookup(name)); });
  return names;
}

/// Everything that a result can name. A state stands for its value after the step.
static llvm::StringMap<Value> valuesByName(ImportedGraph &graph) {
  llvm::StringMap<Value> values = graph.tensors;
  Operation *exit = graph.function.front().getTerminator();
  for (auto [index, result] : llvm::enumerate(exit->getOperands()))
    values[graph.function.getResultAttrOfType<mlir::StringAttr>(index, kNameAttr)] = result;
  for (StateOp state : graph.function.getOps<StateOp>())
    values[state.getName()] = state;
  for (UpdateOp update : graph.function.getOps<UpdateOp>())
    values[update.getState().getDefiningOp<StateOp>().getName()] = update.getValue();
  return values;
}

void returnOnly(ImportedGraph &graph, ArrayRef<std::string> results) {
  llvm::StringMap<Value> values = valuesByName(graph);
  mlir::func::FuncOp function = graph.function;
  mlir::Builder builder(function);
  SmallVector<Value> returned;
  SmallVector<mlir::DictionaryAttr> names;
  for (const std::string &name : results) {
    if (!values.contains(name))
      refuseFor({Need::Tensor, {name}}, "there is no tensor, gradient or state \"", name,
                "\"; check the name");
    returned.push_back(values[name]);
    names.push_back(
        builder.getDictionaryAttr(builder.getNamedAttr(kNameAttr, builder.getStringAttr(name))));
  }
  function.front().getTerminator()->setOperands(returned);
  function.setType(
      builder.getFunctionType(function.getArgumentTypes(), mlir::ValueRange(returned).getTypes()));
  function.setAllResultAttrs(names);

  llvm::BitVector unused;
  for (Value argument : function.getArguments())
    unused.push_back(argument.use_empty());
  (void)function.eraseArguments(unused);
}

} // namespace benday::driver
