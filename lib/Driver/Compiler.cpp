#include "Anchors.h"
#include "Companion.h"
#include "Drawing.h"
#include "ForkGuard.h"
#include "Pipeline.h"
#include "Progress.h"

#include "benday/Autodiff/Training.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Driver/Options.h"
#include "benday/Formats/SavedState.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/StringSet.h"

namespace benday {

/// Makes `input` a state that `output` updates, and takes both out of the function's signature.
static void carryState(ImportedGraph &graph, const std::string &output, const std::string &input) {
  mlir::func::FuncOp function = graph.function;
  Signature signature = signatureOf(*graph.module, {});
  auto from = std::ranges::find(signature.inputs, input, &TensorInfo::name);
  if (from == signature.inputs.end())
    refuse("\"", input, "\" cannot take the carried \"", output,
           "\": it is no input, or takes another; carry maps each output to an input of its own");
  Value argument = function.getArgument(from - signature.inputs.begin());
  Value next = graph.tensors.lookup(output);
  if (llvm::is_contained(from->shape, kExtent))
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
  argument.setType(
      mlir::RankedTensorType::get(found->shape, typeOf(DType::UInt8, builder.getContext())));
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

static ImportedGraph buildGraph(const ModelFile &model, const CompileOptions &options,
                                mlir::MLIRContext &context, bool onlyPredicts = false) {
  ImportOptions import{.shapes = options.shapes,
                       .constants = options.constants,
                       .extentBound = options.extent ? options.extent->bound : 0,
                       .outputs = options.outputs,
                       .watched = options.wrt,
                       .keepWeights = options.optimizer || options.variableWeights,
                       .training = options.optimizer && !onlyPredicts,
                       .carryAll = options.carryAll,
                       .hasLoss = !options.loss.empty(),
                       .evaluate = evaluateOnHost};
  llvm::append_range(import.alsoNeeded, llvm::make_first_range(options.carry));
  if (options.loss.empty() && (options.optimizer || !options.wrt.empty()))
    refuse(R"(gradients need a loss; name a scalar tensor, "mse" or "cross-entropy")");
  if (!options.loss.empty() && !isBuiltInLoss(options.loss)) {
    if (onlyPredicts)
      import.outputs = outputsBesideLoss(model, options);
    else
      import.alsoNeeded.push_back(options.loss);
  }
  if (options.anchors)
    requestAnchors(model, *options.anchors, import);
  ImportedGraph graph = importModel(model, import, context);
  if (!options.loss.empty() && !onlyPredicts) {
    Value loss = resolveLoss(graph, options.loss);
    addBackwardPass(graph,
                    {loss, options.anchors ? anchoredGradients(graph, loss, import) : options.wrt,
                     options.optimizer ? &*options.optimizer : nullptr, options.accumulation,
                     options.freeze, options.ranks});
  }
  if (options.variableWeights)
    promoteRemainingWeights(graph);
  if (options.anchors)
    returnAnchors(graph, *options.anchors);
  for (const auto &[output, input] : options.carry)
    carryState(graph, output, input);
  for (const std::string &input : options.uint8)
    takeAsBytes(graph, input);
  return graph;
}

/// Runs `work` on the model's graph, and puts the file's name before any refusal.
template <typename Work>
static auto withGraph(const ModelFile &model, const CompileOptions &options, Work work) {
  ForkGuard guard;
  Progress progress(model.label());
  ModelFile shaped = shapedFor(model, options);
  try {
    std::unique_ptr<mlir::MLIRContext> context = createContext();
    ImportedGraph graph = buildGraph(shaped, options, *context);
    return work(graph);
  } catch (const VerbatimError &) {
    throw;
  } catch (Error &error) {
    if (auto *need = dynamic_cast<NeedsValues *>(&error); need && options.anchors)
      refuseStreamedShape(*need);
    error.prepend(model.label());
    throw;
  }
}

void checkStreaming(const ModelFile &model, const CompileOptions &options) {
  // An axis of one step would hide what mixes the steps. This size has many divisors, for strides.
  constexpr int64_t kTrialSize = 720;
  CompileOptions trial = options;
  trial.extent.reset();
  bool differs = false;
  for (const TensorInfo &input : model.inputs()) {
    if (model.lacksRank(input.name) || options.constants.contains(input.name))
      continue;
    Shape &shape = trial.shapes.try_emplace(input.name, input.shape).first->second;
    for (auto [size, declared] : llvm::zip(shape, input.shape)) {
      if (declared == kOpen && size <= 1) {
        size = kTrialSize;
        differs = true;
      }
    }
  }
  if (!options.carryAll || !differs)
    return;
  try {
    outline(model, trial);
  } catch (const CannotStream &) {
    throw;
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): the real sizes may fare better.
  }
}

static CompiledObject lower(const ModelFile &model, const CompileOptions &options,
                            std::optional<Stage> stage) {
  return withGraph(model, options, [&](ImportedGraph &graph) {
    std::optional<CompanionGraph> companion;
    if (options.ranks) {
      companion = {"update", splitOffUpdate(*graph.module), graph.weights};
    } else if (options.trainingInterface) {
      ImportedGraph forward = buildGraph(shapedFor(model, options), options,
                                         *graph.module->getContext(), /*onlyPredicts=*/true);
      companion = predictionBeside(graph, std::move(forward), options);
      companion->fingerprint = fingerprintOf(model);
    }
    return runPipeline(*graph.module, graph.weights, options, stage,
                       companion ? &*companion : nullptr);
  });
}

CompiledObject compile(const ModelFile &model, const CompileOptions &options) {
  checkStreaming(model, options);
  return lower(model, options, std::nullopt);
}

std::string emit(const ModelFile &model, const CompileOptions &options, Stage stage) {
  return lower(model, options, stage).bytes;
}

std::string draw(const ModelFile &model, const CompileOptions &options) {
  return withGraph(model, options, [&](ImportedGraph &graph) {
    Drawing drawing;
    rewrite(*graph.module, options);
    drawing.add("before fusion", *graph.module);
    fuse(*graph.module, options);
    drawing.add("after fusion", *graph.module);
    return std::move(drawing).finish();
  });
}

static int64_t flopsOf(Operation *op, int64_t bound) {
  auto count = [&](IntsRef sizes) {
    int64_t total = 1;
    for (int64_t size : sizes)
      total *= size == kExtent ? bound : size;
    return total;
  };
  if (auto matMul = mlir::dyn_cast<MatMulOp>(op))
    return 2 * count(shapeOf(matMul)) * count(shapeOf(matMul.getLhs()).back());
  if (auto conv = mlir::dyn_cast<ConvOp>(op))
    return 2 * count(shapeOf(conv)) * count(shapeOf(conv.getWeights()).drop_front());
  int64_t costliest = 0;
  for (mlir::Region &region : op->getRegions()) {
    int64_t total = 0;
    for (Operation &inner : region.getOps())
      total += flopsOf(&inner, bound);
    costliest = std::max(costliest, total);
  }
  auto scan = mlir::dyn_cast<ScanOp>(op);
  return costliest * (scan ? count(scan.getLength()) : 1);
}

Outline outline(const ModelFile &model, const CompileOptions &options) {
  return withGraph(model, options, [&](ImportedGraph &graph) {
    Signature signature = signatureOf(*graph.module, options);
    return Outline{signature.inputs, signature.outputs,
                   flopsOf(graph.function, options.extent ? options.extent->bound : 0)};
  });
}

std::vector<std::string> unsupportedOperators(const ModelFile &model) {
  return findUnsupportedOperators(model);
}

} // namespace benday
