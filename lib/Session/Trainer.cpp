#include "benday/Session/Trainer.h"

#include "benday/Driver/Options.h"
#include "benday/Formats/InferenceMode.h"
#include "benday/Formats/StandardOnnx.h"
#include "benday/Formats/StoredTensors.h"
#include "benday/Storage/SavedState.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"
#include "benday/Support/ForkGuard.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Path.h"

namespace benday {

static const Optimizer &optimizerOf(const Model &model) {
  if (!model.optimizer())
    refuse(model.file().label(), ": it was compiled without an optimizer; make a trainer");
  return *model.optimizer();
}

std::vector<std::string> Trainer::trained() const {
  if (!model().optimizer())
    return {};
  std::vector<std::string> names =
      weightChoiceFor(model().file(), model().compileOptions()).trained;
  // Only a compile tells for sure which of them the loss depends on.
  if (hasStarted())
    std::erase_if(names, [&](const std::string &name) { return !hasState(name); });
  return names;
}

std::vector<std::pair<std::string, Array>> Trainer::weights() const {
  const ModelFile &file = model().file();
  NamedArrays latest = state();
  llvm::StringSet<> chosen(llvm::from_range, trained());
  std::vector<std::pair<std::string, Array>> weights;
  for (const StoredTensor &stored : storedTensorsOf(file.proto())) {
    if (latest.contains(stored.name))
      weights.emplace_back(stored.name, latest.at(stored.name));
    else if (stored.isMainInitializer || chosen.contains(stored.name))
      weights.emplace_back(stored.name, stored.read(file));
  }
  return weights;
}

void Trainer::save(const std::string &path, bool training) const {
  if (llvm::is_contained({".param", ".h5", ".hdf5", ".keras"},
                         llvm::sys::path::extension(path).lower()))
    refuse(path, ": a trainer writes ONNX; give a path that ends in .onnx");
  ModelFile file = model().shapedFile();
  writeFiles({{path, (training ? file : inInferenceMode(file)).serialize(state())}});
}

static CompileOptions optionsForPredicting(const ModelFile &file, CompileOptions options) {
  options.onlyPredicts = true;
  options.wrt.clear();
  options.ranks.reset();
  if (options.outputs == std::vector{options.loss} && !options.predictsLoss)
    options.outputs.clear();
  std::set<std::string> idle = inputsOfLossAlone(file, options);
  std::erase_if(options.uint8, [&](const std::string &input) { return idle.contains(input); });
  // The size of a batch to train on need not be that of one to predict for.
  if (!file.awaitsShapes() && options.carry.empty())
    std::erase_if(options.shapes, [](const auto &entry) { return entry.second.symbols().empty(); });
  return options;
}

const Model &Trainer::predictor(bool withLoss) {
  ForkGuard guard;
  std::scoped_lock lock(predictorMutex);
  if (!predictors[withLoss]) {
    optimizerOf(model());
    ModelFile file = withInferenceGraph(model().file());
    CompileOptions options = model().compileOptions();
    options.predictsLoss = withLoss;
    predictors[withLoss] =
        &adopt(std::make_unique<Model>(file, optionsForPredicting(file, options)));
  }
  return *predictors[withLoss];
}

void Trainer::setOptimizer(const Optimizer &next) {
  setState(optimizerOf(model()).changesFor(next));
}

std::string convertToOnnx(const ModelFile &model, const CompileOptions &options,
                          const std::string &statePath) {
  ModelFile shaped = shapedFor(model, options);
  if (!statePath.empty())
    shaped = ModelFile::parse(inInferenceMode(shaped).serialize(readSavedState(statePath, model)),
                              model.label());
  return serializeAsStandardOnnx(shaped, options.shapes);
}

std::string convertToWeights(const ModelFile &model, const std::string &statePath) {
  return serializeWeights(model,
                          statePath.empty() ? NamedArrays() : readSavedState(statePath, model));
}

} // namespace benday
