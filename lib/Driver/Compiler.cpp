#include "Companion.h"
#include "benday/Driver/Pipeline.h"

#include "benday/Autodiff/Training.h"
#include "benday/Driver/Graph.h"
#include "benday/Formats/Fingerprint.h"

namespace benday {

using namespace driver;

void checkStreaming(const ModelFile &model, const CompileOptions &options) {
  // An axis of one step would hide what mixes the steps. This size has many divisors, for strides.
  constexpr int64_t kTrialSize = 720;
  CompileOptions trial = options;
  bool differs = false;
  for (const TensorInfo &input : model.inputs()) {
    if (model.lacksRank(input.name) || options.constants.contains(input.name))
      continue;
    Sizes &shape = trial.shapes.try_emplace(input.name, input.shape).first->second;
    for (auto [size, declared] : llvm::zip(shape, input.shape)) {
      if (declared == kOpen && (!size.isFixed() || size.fixed() <= 1)) {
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
  CompiledObject object;
  withGraph(model, options, [&](ImportedGraph &graph) {
    std::optional<CompanionGraph> companion;
    if (options.ranks) {
      companion = {"update", splitOffUpdate(*graph.module), graph.weights};
    } else if (options.trainingInterface) {
      ImportedGraph forward = buildPrediction(model, options, *graph.module->getContext());
      companion = predictionBeside(graph, std::move(forward), options);
      companion->fingerprint = fingerprintOf(model);
    }
    object = runPipeline(*graph.module, graph.weights, options, stage,
                         companion ? &*companion : nullptr);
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
  auto count = [](const Sizes &sizes) { return elementCount(sizes.most()); };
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
    Signature signature = signatureOf(*graph.module, options);
    result = {signature.inputs, signature.outputs, flopsOf(graph.function)};
  });
  return result;
}

std::vector<std::string> unsupportedOperators(const ModelFile &model) {
  return findUnsupportedOperators(model);
}

} // namespace benday
