#include "benday/Driver/Graph.h"

#include "ChosenResults.h"
#include "Progress.h"
#include "benday/Autodiff/Training.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Driver/Options.h"
#include "benday/Driver/Pipeline.h"
#include "benday/Formats/InferenceMode.h"
#include "benday/Support/ForkGuard.h"
#include "benday/Support/Resources.h"

#include "llvm/ADT/StringSet.h"

namespace benday {

using namespace driver;

/// Makes `input` a state that `output` updates, and takes both out of the function's signature.
/// With a `condition`, the state keeps its value unless that holds.
static void carryState(ImportedGraph &graph, const std::string &output, const std::string &input,
                       Value condition) {
  mlir::func::FuncOp function = graph.function;
  Signature signature = signatureOf(*graph.module, {});
  auto from = std::ranges::find(signature.inputs, input, &TensorInfo::name);
  if (from == signature.inputs.end())
    refuse("\"", input, "\" cannot take the carried \"", output,
           "\": it is no input, or takes another; carry maps each output to an input of its own");
  Value argument = function.getArgument(from - signature.inputs.begin());
  Value next = graph.tensors.lookup(output);
  if (!from->shape.isFixed())
    throw NeedsFixedExtent(text("the carried input \"", input,
                                "\" has a size that is left to run "
                                "time; give that axis a fixed size"));
  if (argument.getType() != next.getType())
    refuse("\"", output, "\" is ", infoOf(dtypeOf(elementTypeOf(next))).name, " ",
           toString(shapeOf(next)), ", so it cannot be carried into \"", input, "\", which is ",
           infoOf(from->dtype).name, " ", toString(from->shape), "; carry a pair that agrees");

  auto builder = Builder::atBlockBegin(function.getLoc(), &function.front());
  Value state =
      builder.create<StateOp>(argument.getType(), input, mlir::StringAttr(), /*carried=*/true);
  Operation *exit = function.front().getTerminator();
  builder.setInsertionPoint(exit);
  if (condition)
    next = select({builder, condition}, Tensor(builder, next), Tensor(builder, state)).value();
  builder.create<UpdateOp>(state, next);
  argument.replaceAllUsesWith(state);
  if (graph.tensors.lookup(input) == argument)
    graph.tensors[input] = state;
  (void)function.eraseArgument(from - signature.inputs.begin());
  auto to = std::ranges::find(signature.outputs, output, &TensorInfo::name);
  if (to != signature.outputs.end()) {
    exit->eraseOperand(to - signature.outputs.begin());
    (void)function.eraseResult(to - signature.outputs.begin());
  }
}

/// Makes `input` arrive as bytes, and converts it at once. Fusion moves that into its readers.
static void takeAsBytes(ImportedGraph &graph, const std::string &input) {
  mlir::func::FuncOp function = graph.function;
  std::vector<TensorInfo> inputs = signatureOf(*graph.module, {}).inputs;
  auto found = std::ranges::find(inputs, input, &TensorInfo::name);
  if (found == inputs.end())
    refuse("there is no input \"", input, "\" to take as uint8; a call passes ",
           quotedNames(inputs));
  if (found->dtype == DType::UInt8)
    return;
  Value argument = function.getArgument(found - inputs.begin());
  auto builder = Builder::atBlockBegin(function.getLoc(), &function.front());
  argument.setType(tensorType(found->shape, typeOf(DType::UInt8, builder.getContext())));
  function.setType(
      builder.getFunctionType(function.front().getArgumentTypes(), function.getResultTypes()));
  Value converted = cast(Tensor(builder, argument), found->dtype).value();
  argument.replaceAllUsesExcept(converted, converted.getDefiningOp());
}

static void promoteRemainingWeights(ImportedGraph &graph) {
  llvm::StringSet<> states;
  for (StateOp state : graph.function.getOps<StateOp>())
    states.insert(state.getName());
  for (WeightOp weight : graph.initializers)
    if (!states.contains(weight.getName()))
      promoteToState(weight);
}

/// `declared` is the model before it was given its shapes.
static ImportOptions importOptionsFor(const ModelFile &declared, const CompileOptions &options,
                                      const WeightChoice &choice) {
  ImportOptions import{.shapes = options.shapes,
                       .constants = options.constants,
                       .axisNames = options.axisNames,
                       .outputs = options.outputs,
                       .keepWeights = options.optimizer || options.variableWeights,
                       .seed = options.seed,
                       .carryAll = options.carryAll,
                       .declared = &declared,
                       .hasLoss = !options.loss.empty(),
                       .evaluate = evaluateOnHost};
  llvm::append_range(import.alsoNeeded, llvm::make_first_range(options.carry));
  import.weights.insert(choice.trained.begin(), choice.trained.end());
  import.weights.insert(choice.statistics.begin(), choice.statistics.end());
  return import;
}

/// Makes the edges of the function what the options ask for. Carried inputs change on `condition`.
static void adaptEdges(ImportedGraph &graph, const CompileOptions &options, Value condition = {}) {
  for (const auto &[output, input] : options.carry)
    carryState(graph, output, input, condition);
  for (const std::string &input : options.uint8)
    takeAsBytes(graph, input);
}

ImportedGraph buildPrediction(const ModelFile &declared, const CompileOptions &options,
                              mlir::MLIRContext &context) {
  ModelFile shaped = shapedFor(declared, options);
  WeightChoice choice = weightChoiceFor(shaped, options);
  ModelFile model = inInferenceMode(shaped);
  ImportOptions import =
      importOptionsFor(declared.awaitsShapes() ? declared : model, options, choice);
  import.outputs = outputsBesideLoss(model, options);
  import.idle = inputsOfLossAlone(declared, options);
  ImportedGraph graph = importModel(model, import, context);
  // Beside a step in one object, `predictionBeside` takes just those that the step has.
  if (options.onlyPredicts)
    for (WeightOp weight : graph.initializers)
      if (import.weights.contains(weight.getName().str()) ||
          llvm::is_contained(choice.held, weight.getName()))
        promoteToState(weight);
  adaptEdges(graph, options);
  return graph;
}

static ImportedGraph buildGraph(const ModelFile &declared, const ModelFile &model,
                                const CompileOptions &options, mlir::MLIRContext &context) {
  if (options.onlyPredicts)
    return buildPrediction(declared, options, context);
  if (options.loss.empty() && (options.optimizer || !options.wrt.empty()))
    refuse(R"(gradients need a loss; name a scalar tensor, "mse" or "cross-entropy")");
  WeightChoice choice = options.optimizer ? weightChoiceFor(model, options) : WeightChoice();
  ImportOptions import = importOptionsFor(declared, options, choice);
  import.watched = options.wrt;
  import.training = options.optimizer.has_value();
  if (!options.loss.empty() && !isBuiltInLoss(options.loss))
    import.alsoNeeded.push_back(options.loss);
  if (options.results)
    requestResults(model, *options.results, import);
  ImportedGraph graph = importModel(model, import, context);

  BackwardResult backward;
  if (!options.loss.empty()) {
    Value loss = resolveLoss(graph, options.loss);
    backward = addBackwardPass(
        graph, {.loss = loss,
                .wrt = options.results ? gradientsAmongResults(graph, loss, import) : options.wrt,
                .optimizer = options.optimizer ? &*options.optimizer : nullptr,
                .accumulation = options.accumulation,
                .weights = &choice,
                .ranks = options.ranks,
                .skipsNonFinite = options.skipNonFinite,
                .reportsSkips = options.trainingInterface});
  }
  if (options.optimizer && options.train && backward.trainedWeights == 0)
    refuseForLackOfWeights(choice);
  if (options.variableWeights)
    promoteRemainingWeights(graph);
  if (options.results)
    returnOnly(graph, *options.results);
  adaptEdges(graph, options, backward.isFinite);
  return graph;
}

void withGraph(const ModelFile &model, const CompileOptions &options,
               llvm::function_ref<void(ImportedGraph &)> work) {
  ForkGuard guard;
  Progress progress(model.label());
  ModelFile shaped = shapedFor(model, options);
  try {
    std::unique_ptr<mlir::MLIRContext> context = createContext();
    ImportedGraph graph = buildGraph(model, shaped, options, *context);
    work(graph);
  } catch (OutOfMemory &error) {
    error.prepend(model.label());
    throw;
  } catch (Error &error) {
    error.prepend(model.label());
    throw;
  }
}

} // namespace benday
