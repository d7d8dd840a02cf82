#include "benday/Driver/Graph.h"

#include "ChosenResults.h"
#include "Progress.h"
#include "StreamTrials.h"
#include "benday/Driver/Options.h"
#include "benday/Driver/Pipeline.h"
#include "benday/Driver/Programs.h"
#include "benday/Edges/Passes.h"
#include "benday/Formats/InferenceMode.h"
#include "benday/Formats/LoadableWeights.h"
#include "benday/Support/ForkGuard.h"
#include "benday/Support/Resources.h"

#include "llvm/ADT/StringSet.h"

namespace benday {

using namespace driver;

static llvm::StringSet<> stateNamesOf(const ImportedGraph &graph) {
  llvm::StringSet<> names;
  for (StateOp state : mlir::func::FuncOp(graph.function).getOps<StateOp>())
    names.insert(state.getName());
  return names;
}

static void promoteRemainingWeights(ImportedGraph &graph) {
  llvm::StringSet<> states = stateNamesOf(graph);
  for (WeightOp weight : graph.initializers)
    if (!states.contains(weight.getName()))
      promoteToState(weight);
}

static ImportOptions importOptionsFor(const CompileOptions &options, const WeightChoice &choice) {
  ImportOptions import{.shapes = options.shapes,
                       .constants = options.constants,
                       .bounds = options.bounds,
                       .countsFromData = options.countsFromData,
                       .countsFromSmallInputs = options.countsFromSmallInputs,
                       .outputs = options.outputs,
                       .keepWeights = options.optimizer || options.variableWeights,
                       .seed = options.seed,
                       .carryAll = options.carryAll,
                       .hasLoss = !options.loss.empty(),
                       .evaluate = evaluateOnHost};
  llvm::append_range(import.alsoNeeded, llvm::make_first_range(options.carry));
  import.weights.insert(choice.trained.begin(), choice.trained.end());
  import.weights.insert(choice.statistics.begin(), choice.statistics.end());
  return import;
}

/// Runs `Phase::Edges`, after which `graph` has only its module, its function and its weights.
/// Carried inputs change on `condition`.
static void adaptEdges(ImportedGraph &graph, const CompileOptions &options, Value condition = {}) {
  std::vector<TensorInfo> outputs = entryOf(*graph.module).outputs;
  for (const std::string &name : llvm::make_first_range(options.carry))
    if (std::ranges::count(outputs, name, &TensorInfo::name) == 0)
      appendResult(graph.function, name, graph.tensors.lookup(name));
  if (condition) {
    appendResult(graph.function, "", condition);
    graph.function.setResultAttr(graph.function.getNumResults() - 1, kCommitsAttr,
                                 mlir::UnitAttr::get(condition.getContext()));
  }
  graph.tensors.clear();
  graph.initializers.clear();
  runPhase(*graph.module, Phase::Edges, options);
}

ImportedGraph buildPrediction(const ModelFile &declared, const CompileOptions &options,
                              mlir::MLIRContext &context, const ImportedGraph *step) {
  ModelFile shaped = shapedFor(declared, options);
  WeightChoice choice = weightChoiceFor(shaped, options);
  ModelFile model = inInferenceMode(shaped);
  ImportOptions import = importOptionsFor(options, choice);
  import.outputs = outputsBesideLoss(model, options);
  import.idle = inputsOfLossAlone(declared, options);
  ImportedGraph graph =
      importAsAsked(declared.awaitsShapes() ? declared : model, model, import, options, context);
  llvm::StringSet<> changing;
  if (step) {
    changing = stateNamesOf(*step);
  } else {
    changing.insert_range(import.weights);
    changing.insert_range(choice.held);
  }
  for (WeightOp weight : graph.initializers)
    if (changing.contains(weight.getName()))
      promoteToState(weight);
  if (options.predictsLoss && isBuiltInLoss(options.loss))
    resolveLoss(graph, options.loss);
  adaptEdges(graph, options);

  llvm::BitVector unused;
  for (Value argument : graph.function.getArguments())
    unused.push_back(step && argument.use_empty() && !isBuiltInLoss(options.loss));
  (void)graph.function.eraseArguments(unused);
  return graph;
}

static ImportedGraph buildGraph(const ModelFile &declared, const ModelFile &model,
                                const CompileOptions &options, mlir::MLIRContext &context) {
  if (options.onlyPredicts)
    return buildPrediction(declared, options, context);
  if (options.loss.empty() && (options.optimizer || !options.wrt.empty()))
    refuse(R"(gradients need a loss; name a scalar tensor, "mse" or "cross-entropy")");
  WeightChoice choice = options.optimizer ? weightChoiceFor(model, options) : WeightChoice();
  ImportOptions import = importOptionsFor(options, choice);
  if (options.loadableWeights) {
    if (options.optimizer)
      refuse("a trainer's weights are its state; compile it without loadable weights, and load a "
             "checkpoint");
    import.keepWeights = true;
    for (const LoadableWeight &weight : weightsOf(declared))
      (weight.isCompiledIn ? import.folded : import.weights).insert(weight.name);
  }
  import.watched = options.wrt;
  import.training = options.optimizer.has_value();
  if (!options.loss.empty() && !isBuiltInLoss(options.loss))
    import.alsoNeeded.push_back(options.loss);
  if (options.results)
    requestResults(model, *options.results, import);
  ImportedGraph graph = importAsAsked(declared, model, import, options, context);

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

int64_t streamDelay(const ModelFile &model, const CompileOptions &given) {
  ForkGuard guard;
  CompileOptions options = withTrialSizes(model, withSizesResolved(model, given),
                                          Size(Symbol{"open", Symbol::kNoBound}));
  ModelFile shaped = shapedFor(model, options);
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  return atPlace(model.label(), [&] {
    return planDelay(model, shaped, importOptionsFor(options, {}), options, *context);
  });
}

void withGraph(const ModelFile &model, const CompileOptions &given,
               llvm::function_ref<void(ImportedGraph &)> work) {
  ForkGuard guard;
  Progress progress(model.label());
  CompileOptions options = withSizesResolved(model, given);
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
