#include "benday/Driver/Compiler.h"

#include "benday/Autodiff/Training.h"
#include "benday/Driver/Graph.h"
#include "benday/Driver/Options.h"
#include "benday/Driver/Programs.h"
#include "benday/Formats/Fingerprint.h"

namespace benday {

void checkStreaming(const ModelFile &model, const CompileOptions &options) {
  if (!options.carryAll)
    return;
  // An axis of one step would hide what mixes the steps. This size has many divisors, for strides.
  constexpr int64_t kTrialSize = 720;
  CompileOptions trial = withTrialSizes(model, options, kTrialSize);
  if (llvm::all_of(trial.shapes, [&](const auto &entry) {
        return !llvm::is_contained(entry.second, kTrialSize);
      }))
    return;
  // Of any other refusal, the real sizes may fare better.
  if (Outcome known = attempt([&] { return outline(model, trial); });
      known.needs(Need::WholeSequences))
    known.value();
}

static CompiledObject lower(const ModelFile &model, const CompileOptions &given,
                            std::optional<Stage> stage) {
  CompileOptions options = withSizesResolved(model, given);
  CompiledObject object;
  withGraph(model, options, [&](ImportedGraph &graph) {
    SmallVector<ProgramGraph> programs{{"run", *graph.module, &graph.weights}};
    mlir::OwningOpRef<mlir::ModuleOp> update;
    ImportedGraph forward;
    if (options.ranks) {
      update = splitOffUpdate(*graph.module);
      programs.push_back({"update", *update, &graph.weights});
    } else if (options.trainingInterface) {
      forward = buildPrediction(model, options, *graph.module->getContext(), &graph);
      programs.push_back({"predict", *forward.module, &forward.weights});
    }
    Origin origin;
    if (options.trainingInterface || options.streamInterface)
      origin.fingerprint = fingerprintOf(model);
    if (options.loadableWeights) {
      origin.architecture = architectureOf(model);
      origin.weights = weightsOf(model);
      for (StateOp state : graph.function.getOps<StateOp>())
        graph.decisive.insert(state.getInitial().value_or("").str());
      for (LoadableWeight &weight : origin.weights)
        weight.isCompiledIn |= graph.decisive.contains(weight.name);
    }
    object = lowerPrograms(programs, options, stage, origin);
  });
  return object;
}

CompiledObject compile(const ModelFile &model, const CompileOptions &options) {
  checkStreaming(model, options);
  return lower(model, options, std::nullopt);
}

std::string emit(const ModelFile &model, const CompileOptions &options, Stage stage) {
  return lower(model, options, stage).bytes;
}

static int64_t flopsOf(Operation *op) {
  auto count = [](const Sizes &sizes) { return elementCount(sizes.usual()); };
  if (auto matMul = mlir::dyn_cast<MatMulOp>(op))
    return 2 * count(shapeOf(matMul)) * count(shapeOf(matMul.getLhs()).back());
  if (auto conv = mlir::dyn_cast<ConvOp>(op))
    return 2 * count(shapeOf(conv)) * count(shapeOf(conv.getWeights()).drop_front());
  int64_t costliest = 0;
  for (mlir::Region &region : op->getRegions()) {
    int64_t total = 0;
    for (Operation &inner : region.getOps())
      total += flopsOf(&inner);
    costliest = std::max(costliest, total);
  }
  auto scan = mlir::dyn_cast<ScanOp>(op);
  return costliest * (scan ? count(scan.getLength()) : 1);
}

Outline outline(const ModelFile &model, const CompileOptions &options) {
  Outline result;
  withGraph(model, options, [&](ImportedGraph &graph) {
    Entry entry = entryOf(*graph.module);
    result = {entry.inputs, entry.outputs, flopsOf(graph.function)};
    for (RequireOp op : graph.function.getOps<RequireOp>())
      if (!op.getSlack().hasSymbolFrom(Symbol::Source::Data))
        result.slacks.push_back(op.getSlack());
  });
  return result;
}

std::vector<std::string> unsupportedOperators(const ModelFile &model) {
  return findUnsupportedOperators(model);
}

} // namespace benday
