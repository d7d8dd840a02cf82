#include "benday/Driver/Trainer.h"

#include "benday/Driver/Options.h"
#include "benday/Formats/SavedState.h"
#include "benday/Formats/StandardOnnx.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include "llvm/Support/Path.h"

namespace benday {

std::vector<std::pair<std::string, Array>> Trainer::weights() const {
  NamedArrays trained = state();
  auto weights = model().file().floatInitializers();
  for (auto &[name, array] : weights)
    if (auto found = trained.find(name); found != trained.end())
      array = found->second;
  return weights;
}

void Trainer::save(const std::string &path) const {
  if (llvm::is_contained({".param", ".h5", ".hdf5", ".keras"},
                         llvm::sys::path::extension(path).lower()))
    refuse(path, ": a trainer writes ONNX; give a path that ends in .onnx");
  writeFiles({{path, model().shapedFile().serialize(state())}});
}

void Trainer::setOptimizer(const Optimizer &next) {
  if (!model().optimizer())
    refuse(model().file().label(), ": it was compiled without an optimizer; make a trainer");
  setState(model().optimizer()->changesFor(next));
}

std::string convertToOnnx(const ModelFile &model, const CompileOptions &options,
                          const std::string &statePath) {
  ModelFile shaped = shapedFor(model, options);
  if (!statePath.empty())
    shaped = ModelFile::parse(shaped.serialize(readSavedState(statePath, model)), model.label());
  return serializeAsStandardOnnx(shaped, options.shapes);
}

} // namespace benday
