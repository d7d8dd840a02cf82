#include "GraphImporter.h"

#include "Evaluation.h"
#include "FunctionBodies.h"
#include "GraphAnalysis.h"
#include "OperatorTable.h"

#include "benday/Dialect/Folding.h"
#include "benday/Formats/StoredTensors.h"
#include "benday/Formats/UnreadLayers.h"
#include "benday/Support/Interruption.h"
#include "benday/Support/Limits.h"
#include "benday/Support/Resources.h"

#include "onnx/onnx_pb.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

namespace benday {

using namespace importing;

static std::vector<std::string> outputNames(const onnx::GraphProto &graph) {
  std::vector<std::string> names;
  for (const onnx::ValueInfoProto &output : graph.output())
    names.push_back(output.name());
  return names;
}

GraphImporter::GraphImporter(const ModelFile &model, const ImportOptions &options,
                             mlir::MLIRContext &context)
    : model(model), options(options), builder(mlir::UnknownLoc::get(&context), &context) {
  context.loadDialect<BendayDialect, mlir::func::FuncDialect>();
  result.module = mlir::ModuleOp::create(builder.getLoc());
  builder.setInsertionPointToEnd(result.module->getBody());
  result.function = builder.create<mlir::func::FuncOp>("main", builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(result.function.addEntryBlock());
}

void GraphImporter::enter(const onnx::GraphProto &graph) {
  if (graph.sparse_initializer_size() > 0)
    refuse("sparse initializers are not supported; export the model with dense ones");
  Scope &scope = scopes.emplace_back();
  for (const onnx::TensorProto &initializer : graph.initializer())
    scope.initializers[initializer.name()] = &initializer;
}

void GraphImporter::define(Scope &scope, const std::string &name, const Item &item) {
  if (scope.tensors.contains(name) || scope.containers.contains(name))
    refuse("the tensor \"", name, "\" is defined twice; give each tensor a name of its own");
  for (Tensor tensor : tensorsIn(item)) {
    requireBoundedTensor(tensor.dtype(), tensor.shape());
    for (const Size &size : tensor.shape())
      requireAtLeast(builder, size, 0, "to be the length of an axis");
  }
  if (!areTensors(item)) {
    scope.containers[name] = item;
    return;
  }
  Value value = std::get<Tensor>(item).value();
  if (&scope == &scopes.front() && llvm::is_contained(options.watched, name))
    value = builder.create<WatchOp>(value.getType(), value);
  scope.tensors[name] = value;
}

Tensors GraphImporter::liveTensors() {
  Tensors live;
  for (const Scope &scope : scopes)
    for (const auto &[name, last] : scope.lastReaders) {
      if (last < scope.position)
        continue;
      if (Value value = scope.tensors.lookup(name))
        live.emplace_back(builder, value);
      else if (scope.containers.contains(name))
        llvm::append_range(live, tensorsIn(scope.containers.at(name)));
    }
  return live;
}

Array GraphImporter::valueOf(Value value, const std::string &what, ArrayRef<Tensor> kept,
                             bool isData) {
  Ancestry ancestry(value);
  ancestry.addWeightsTo(result.decisive);
  if (ancestry.isConstant() || ancestry.variesInLoop() || (!options.runUpTo && !isData))
    return ancestry.evaluate(what, options, weights());
  if (!options.runUpTo)
    refuseFor(Need::Parts, "the data decides a shape of its results; ", kPartsRemedy.str());

  Cut cut{value, valuesOf(kept),
          result.function.front().findAncestorOpInBlock(*builder.getBlock()->getParentOp())};
  llvm::append_range(cut.kept, valuesOf(liveTensors()));
  if (cut.unfinished)
    ancestry.hoistOutOf(cut.unfinished);
  return options.runUpTo(cut, weights());
}

bool GraphImporter::mayBecomeSymbol(Value count, bool isData) const {
  Ancestry ancestry(count);
  if (!options.countsFromData || ancestry.isConstant())
    return false;
  // A loop that can be unrolled gives better code that way, and one whose gradient is taken must
  // record steps of one shape.
  auto loop = builder.getBlock()->getParent()->getParentOfType<ScanOp>();
  if (loop && (options.hasLoss ||
               (loop.getLength().isFixed() && loop.getLength().fixed() <= kMostUnrolledTrips)))
    return false;
  return isData || options.countsFromSmallInputs || !ancestry.followsFromSmallInputs();
}

Symbol GraphImporter::makeSymbol(const std::string &name, const Size &most) {
  constexpr int64_t kUsualCount = 256;
  int64_t count = ++symbolCounts[name];
  Symbol symbol{count == 1 ? name : text(name, "#", count), Symbol::kNoBound, Symbol::Source::Data};
  if (!most.isOpen())
    symbol.bound = std::clamp<int64_t>(most.most(), 0, symbol.bound);
  if (auto given = options.bounds.find(symbol.name); given != options.bounds.end())
    symbol.bound = std::min(symbol.bound, given->second);
  symbol.usual = symbol.bound > kUsualCount ? kUsualCount : 0;
  return symbol;
}

Tensor GraphImporter::makeConstant(const Array &array, const std::string &name, bool keepAsWeight) {
  if (!keepAsWeight && elementCount(array.shape) <= kMaxFoldedElements)
    return constant(builder, attributeOf(array, builder.getContext()));
  std::string unique = name;
  // Initializers of the main graph keep their names, by which a trainer reports them.
  while (result.weights.contains(unique) ||
         (scopes.front().initializers.contains(unique) && !keepAsWeight))
    unique = text(name, "/", result.weights.size(), unique.substr(name.size()));
  // A function body, unlike the model, is gone by the time that weights are read.
  result.weights[unique] =
      bodyOpset ? Array::copyOf(array.dtype, array.shape, array.bytes.data()) : array;
  auto type = tensorType(array.shape, typeOf(array.dtype, builder.getContext()));
  return {builder, builder.create<WeightOp>(type, unique)};
}

std::pair<Tensor, Tensor> GraphImporter::carry(llvm::StringRef role, Tensor initial) {
  initial.shape().fixed("carrying state between calls");
  std::string name = text(nodeNameOf(builder.getLoc()), role.empty() ? "" : "/", role.str());
  mlir::Type type = initial.value().getType();
  Ancestry ancestry(initial.value());
  if (!ancestry.isConstant())
    refuseFor(Need::WholeSequences,
              "its initial state comes from an input of the graph; name that input with "
              "carry={output: input} or --carry");

  mlir::TypedAttr splat = splatOf(initial.value());
  if (options.keepWeights && !splat) {
    // The initial state may be trained, so it is read where it is until the stream has started.
    Tensor started = state.addCarried(name + "/started", tensorType({}, builder.getI1Type()));
    state.store(started, fullLike(started, 1));
    Tensor kept = state.addCarried(name, type);
    return {kept, select(started, kept, initial)};
  }
  Tensor start;
  if (splat != builder.getZeroAttr(elementTypeOf(initial.value())))
    start = makeConstant(ancestry.evaluate(name, options, weights()), name + "/initial",
                         /*keepAsWeight=*/true);
  Tensor kept = state.addCarried(name, type, start);
  return {kept, kept};
}

Tensor GraphImporter::lookup(const std::string &name) {
  Item item = lookupItem(name);
  if (!areTensors(item))
    refuse("\"", name, "\" is a sequence or an empty optional, where a tensor is needed");
  return std::get<Tensor>(item);
}

Item GraphImporter::lookupItem(const std::string &name) {
  for (Scope &scope : llvm::reverse(scopes)) {
    if (const onnx::TensorProto *initializer = scope.initializers.lookup(name);
        initializer && !scope.tensors.contains(name)) {
      if (Tensor weight = namedWeights.lookup(initializer))
        return weight;
      // The start of the function comes before every use, in whichever region.
      mlir::OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToStart(&result.function.front());
      Array array = model.arrayOf(*initializer);
      bool isLarge = elementCount(array.shape) > kMaxFoldedElements;
      bool isTrainable = options.weights.contains(name) ||
                         (options.keepWeights && infoOf(array.dtype).kind == 'f' &&
                          !options.folded.contains(name));
      bool isMain = &scope == &scopes.front();
      bool isWritten = isMain && written.contains(name);
      Tensor tensor = makeConstant(array, name, isWritten || (isMain && (isLarge || isTrainable)));
      define(scope, name, isWritten ? state.promote(tensor) : tensor);
    }
    if (Value value = scope.tensors.lookup(name))
      return Tensor(builder, value);
    if (scope.containers.contains(name))
      return scope.containers.at(name);
  }
  refuse("there is no tensor \"", name,
         "\": no input, initializer or node defines it; check the name");
}

Tensor GraphImporter::addArgument(const std::string &name, DType dtype, const Sizes &shape) {
  atPlace(text("input \"", name, "\""), [&] {
    requireBoundedTensor(dtype, shape);
    checkBroadcast({}, shape);
  });
  auto type = tensorType(shape, typeOf(dtype, builder.getContext()));
  unsigned index = result.function.getNumArguments();
  auto attributes =
      builder.getDictionaryAttr(builder.getNamedAttr(kNameAttr, builder.getStringAttr(name)));
  (void)result.function.insertArgument(index, type, attributes, builder.getLoc());
  return {builder, result.function.getArgument(index)};
}

Item GraphImporter::importArgument(const TensorInfo &input) {
  if (!options.arguments)
    return addArgument(input.name, input.dtype, input.shape);
  // The types differ for an input that arrives as bytes.
  auto add = [&](const Array &array) {
    return cast(addArgument(input.name, array.dtype, array.shape), input.dtype);
  };
  const Datum &given = options.arguments->at(input.name);
  if (const auto *arrays = std::get_if<std::vector<Array>>(&given))
    return Sequence{llvm::map_to_vector(*arrays, add)};
  return std::holds_alternative<Array>(given) ? Item(add(std::get<Array>(given))) : Nothing();
}

void GraphImporter::importInputs() {
  for (const onnx::ValueInfoProto &input : model.proto().graph().input())
    if (!options.arguments &&
        (input.type().has_sequence_type() || input.type().has_optional_type()))
      refuseFor(Need::Parts, "input \"", input.name(), "\" is not a tensor; ", kPartsRemedy.str());
  for (const TensorInfo &input : resolveInputs(model, options))
    define(scopes.front(), input.name, importArgument(input));
  for (const auto &[name, array] : options.constants)
    define(scopes.front(), name, makeConstant(array, name));
}

/// They come first, so that no other weight takes their names and every region can read them.
void GraphImporter::importNamedWeights() {
  if (options.weights.empty())
    return;
  for (const StoredTensor &stored : storedTensorsOf(model.proto())) {
    if (stored.isMainInitializer || !options.weights.contains(stored.name))
      continue;
    Tensor weight = makeConstant(stored.read(model), stored.name, /*keepAsWeight=*/true);
    if (written.contains(stored.name))
      weight = state.promote(weight);
    else
      result.initializers.push_back(weight.value().getDefiningOp<WeightOp>());
    namedWeights[stored.holder()] = weight;
  }
}

Tensors GraphImporter::importFunctionBody(Node &node, const onnx::NodeProto &proto) {
  int64_t opset = node.opset();
  if (!hasFunctionBody(proto, opset))
    refuse("it is made of ", proto.op_type(),
           ", which is not supported; export the model without it");
  Tensors inputs = llvm::map_to_vector(llvm::seq(node.inputCount()),
                                       [&](int64_t index) { return node.optionalInput(index); });
  onnx::FunctionProto body = instantiateBody(proto, opset, inputs);
  for (int64_t output : llvm::seq(node.outputCount()))
    if (std::optional<int64_t> input = inputOfSameType(proto, opset, output))
      node.setResultType(output, node.givenInput(*input).dtype());
  for (const onnx::OperatorSetIdProto &used : body.opset_import())
    opset = used.domain().empty() ? used.version() : opset;
  // The version of another domain says nothing about the standard operators in the body.
  if (operatorName(proto) != proto.op_type())
    opset = opsetOf(onnx::NodeProto(), model);
  llvm::SaveAndRestore<std::optional<int64_t>> inBody(bodyOpset, opset);
  scopes.emplace_back();
  auto leave = llvm::make_scope_exit([&] { scopes.pop_back(); });
  for (auto [name, input] : llvm::zip(body.input(), inputs))
    if (input)
      define(scopes.back(), name, input);
  for (const onnx::NodeProto &inner : body.node())
    importNode(inner);
  return llvm::map_to_vector(body.output(), [&](const std::string &name) {
    return scopes.back().tensors.contains(name) ? lookup(name) : Tensor();
  });
}

Items GraphImporter::applyOperator(const onnx::NodeProto &proto) {
  int64_t opset = bodyOpset.value_or(opsetOf(proto, model));
  const OperatorTable &table = OperatorTable::instance();
  std::string name = operatorName(proto);
  Node node(*this, proto, opset, /*widensInputs=*/!table.isNarrow(name));
  Items outputs;
  if (const OperatorTable::Entry *entry = table.find(name, opset)) {
    outputs = (*entry)(node);
    node.requireAttributesSeen();
  } else {
    outputs = itemsOf(importFunctionBody(node, proto));
  }
  node.narrowResults(outputs);
  return outputs;
}

void GraphImporter::importNode(const onnx::NodeProto &proto) {
  throwIfInterrupted();
  requireRoom("importing");
  if (++importedNodes > kMostNodes)
    refuse("with its loops unrolled, the model has over ", kMostNodes,
           " nodes, which is the limit; export it with shapes that stay the same");
  Tensor weight = namedWeights.lookup(&proto);
  Items outputs = weight ? Items{weight} : applyOperator(proto);
  for (auto [index, name] : llvm::enumerate(proto.output())) {
    if (name.empty())
      continue;
    if (index < outputs.size() && (!areTensors(outputs[index]) || std::get<Tensor>(outputs[index])))
      define(scopes.back(), name, outputs[index]);
    else if (scopes.back().lastReaders.contains(name))
      refuse("output ", index, " (\"", name, "\") is not supported; export the model without it");
  }
}

void GraphImporter::importNodes(ArrayRef<const onnx::NodeProto *> nodes,
                                ArrayRef<std::string> outputs) {
  scopes.back().lastReaders = lastReadersAmong(nodes, outputs);
  auto restore = llvm::make_scope_exit([&, outer = builder.getLoc()] { builder.setLoc(outer); });
  for (auto [position, node] : llvm::enumerate(nodes)) {
    scopes.back().position = position;
    std::string description = text("node \"", nodeName(*node), "\" (", node->op_type(), ", opset ",
                                   opsetOf(*node, model), ")");
    builder.setLoc(mlir::NameLoc::get(builder.getStringAttr(description),
                                      mlir::NameLoc::get(builder.getStringAttr(nodeName(*node)))));
    atPlace(description, [&] { importNode(*node); });
  }
}

Items GraphImporter::importSubgraph(const onnx::GraphProto &graph, ArrayRef<Item> arguments) {
  enter(graph);
  auto leave = llvm::make_scope_exit([&] { scopes.pop_back(); });
  // Old files list initializers as inputs too, after the real ones.
  for (auto [index, input] : llvm::enumerate(graph.input())) {
    if (index < arguments.size())
      define(scopes.back(), input.name(), arguments[index]);
    else if (!scopes.back().initializers.contains(input.name()))
      refuse("its graph has an input \"", input.name(), "\" that the node does not supply");
  }
  if (std::ssize(arguments) > graph.input_size())
    refuse("its graph takes ", graph.input_size(), " inputs, but the node supplies ",
           arguments.size());
  std::vector<std::string> outputs = outputNames(graph);
  importNodes(nodesNeededFor(graph, outputs), outputs);
  return llvm::map_to_vector<2>(outputs, [&](const std::string &name) { return lookupItem(name); });
}

SmallVector<Value> GraphImporter::importOutputs(ArrayRef<std::string> names) {
  SmallVector<Value> values;
  for (const std::string &name : names) {
    Item item = lookupItem(name);
    if (!areTensors(item) && !options.arguments)
      refuseFor(Need::Parts, "output \"", name, "\" is not a tensor; ", kPartsRemedy.str());
    const auto *sequence = std::get_if<Sequence>(&item);
    Tensors tensors = sequence ? sequence->listAll() : tensorsIn(item);
    result.outputs.push_back({static_cast<OutputLayout::Kind>(item.index()), tensors.size()});
    llvm::append_range(values, valuesOf(tensors));
  }
  return values;
}

static void requireNumbers(const onnx::GraphProto &graph, ArrayRef<std::string> wanted) {
  for (const onnx::ValueInfoProto &output : graph.output())
    if (output.type().tensor_type().elem_type() == onnx::TensorProto::STRING &&
        llvm::is_contained(wanted, output.name()))
      refuse("output \"", output.name(), "\" holds strings, which are not supported; choose other ",
             "outputs, such as a classifier's scores, with outputs= or --output");
}

ImportedGraph GraphImporter::run() && {
  const onnx::GraphProto &graph = model.proto().graph();
  std::vector<std::string> outputs = options.outputs.empty() ? outputNames(graph) : options.outputs;
  if (!options.wantsOutputs)
    outputs.clear();
  std::vector<std::string> needed = outputs;
  llvm::append_range(needed, options.alsoNeeded);
  llvm::append_range(needed, options.watched);
  if (!needed.empty())
    requireLayersRead(model, needed);
  NodeList nodes = nodesNeededFor(graph, needed);
  if (std::vector<std::string> lacking = unsupportedAmong(nodes, model); !lacking.empty())
    refuse("these operators are not supported; export the model without them, or choose outputs "
           "that do not need them:\n  ",
           llvm::join(lacking, "\n  "));
  requireNumbers(graph, needed);

  written = tensorsWrittenBy(nodes, options.training);
  enter(graph);
  importInputs();
  importNamedWeights();
  importNodes(nodes, needed);
  SmallVector<Value> values = importOutputs(outputs);
  for (const std::string &name : llvm::drop_begin(needed, outputs.size()))
    lookup(name);
  state.commit();
  builder.create<mlir::func::ReturnOp>(values);
  result.function.setType(builder.getFunctionType(result.function.getArgumentTypes(),
                                                  mlir::ValueRange(values).getTypes()));
  if (!options.arguments)
    for (auto [index, name] : llvm::enumerate(outputs))
      result.function.setResultAttr(index, kNameAttr, builder.getStringAttr(name));

  result.tensors = std::move(scopes.front().tensors);
  for (const onnx::TensorProto &initializer : graph.initializer()) {
    Value value = result.tensors.lookup(initializer.name());
    if (auto watch = value ? value.getDefiningOp<WatchOp>() : nullptr)
      value = watch.getInput();
    if (auto weight = value ? value.getDefiningOp<WeightOp>() : nullptr)
      result.initializers.push_back(weight);
  }
  return std::move(result);
}

void appendResult(mlir::func::FuncOp function, const std::string &name, Value value) {
  mlir::Builder builder(function);
  unsigned index = function.getNumResults();
  function.front().getTerminator()->insertOperands(index, value);
  (void)function.insertResult(
      index, value.getType(),
      builder.getDictionaryAttr({{kNameAttr, builder.getStringAttr(name)}}));
}

ImportedGraph importModel(const ModelFile &model, const ImportOptions &options,
                          mlir::MLIRContext &context) {
  return GraphImporter(model, options, context).run();
}

} // namespace benday
