#include "Anchors.h"

#include "benday/Formats/Operators.h"

#include "mlir/IR/Builders.h"

namespace benday {

void requestAnchors(const ModelFile &model, ArrayRef<std::string> anchors, ImportOptions &import) {
  std::set<std::string> known = model.tensorNames();
  import.wantsOutputs = false;
  for (llvm::StringRef anchor : anchors) {
    if (known.contains(anchor.str()))
      import.alsoNeeded.push_back(anchor.str());
    else if (anchor.consume_front(kGradientPrefix) && known.contains(anchor.str()))
      import.watched.push_back(anchor.str());
  }
}

std::vector<std::string> anchoredGradients(const ImportedGraph &graph, Value loss,
                                           const ImportOptions &import) {
  llvm::DenseSet<Value> sources = differentiableSources(loss);
  std::vector<std::string> names = import.watched;
  std::erase_if(names,
                [&](const auto &name) { return !sources.contains(graph.tensors.lookup(name)); });
  return names;
}

/// Everything that an anchor can name. A state stands for its value after the step.
static llvm::StringMap<Value> anchorable(ImportedGraph &graph) {
  llvm::StringMap<Value> values = graph.tensors;
  Operation *exit = graph.function.front().getTerminator();
  for (auto [index, result] : llvm::enumerate(exit->getOperands()))
    values[graph.function.getResultAttrOfType<mlir::StringAttr>(index, kNameAttr)] = result;
  for (StateOp state : graph.function.getOps<StateOp>())
    values[state.getName()] = state;
  for (UpdateOp update : graph.function.getOps<UpdateOp>()) {
    llvm::StringRef name = update.getState().getDefiningOp<StateOp>().getName();
    values[name] = values[("UpdatedVar___" + name).str()] = update.getValue();
  }
  // PopART counts the steps of each weight, where one count serves us for all.
  if (Value step = values.lookup("Step___"))
    for (WeightOp weight : graph.initializers)
      values[("Step___" + weight.getName()).str()] = step;
  return values;
}

void returnAnchors(ImportedGraph &graph, ArrayRef<std::string> anchors) {
  llvm::StringMap<Value> values = anchorable(graph);
  mlir::func::FuncOp function = graph.function;
  mlir::Builder builder(function);
  SmallVector<Value> results;
  SmallVector<mlir::DictionaryAttr> names;
  for (const std::string &anchor : anchors) {
    if (!values.contains(anchor))
      throw VerbatimError(
          text("Anchor tensor `", anchor,
               "' not in Ir Tensors. Name a tensor of the main graph or, in a training "
               "session, the gradient of one that has a differentiable path to the loss."));
    results.push_back(values[anchor]);
    names.push_back(
        builder.getDictionaryAttr(builder.getNamedAttr(kNameAttr, builder.getStringAttr(anchor))));
  }
  function.front().getTerminator()->setOperands(results);
  function.setType(
      builder.getFunctionType(function.getArgumentTypes(), mlir::ValueRange(results).getTypes()));
  function.setAllResultAttrs(names);

  llvm::BitVector unused;
  for (Value argument : function.getArguments())
    unused.push_back(argument.use_empty());
  (void)function.eraseArguments(unused);
}

void refuseStreamedShape(const NeedsValues &need) {
  auto [name, opset] = llvm::StringRef(need.operatorId).split(':');
  std::string parameter = std::to_string(need.operand);
  if (name.consume_front("ai.onnx.")) {
    std::vector<InputSchema> inputs = operatorSchema(name.str(), std::stoi(opset.str())).inputs;
    parameter = inputs[std::min<size_t>(need.operand, inputs.size() - 1)].name;
  }
  throw VerbatimError(text("Need the value of the ", need.operatorId, " input '", parameter,
                           "' to determine the output shape, but was unable because "
                           "[Tensor::getDataViaGraphTraversal] Could not work out tensor data for ",
                           need.inputs.front(), "."));
}

} // namespace benday
