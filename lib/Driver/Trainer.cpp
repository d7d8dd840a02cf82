#include "benday/Driver/Trainer.h"

#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include <cstring>

namespace benday {

/// A checkpoint is an .npz of the state by name, and of its format's version under this key.
constexpr const char *kVersionKey = "benday.checkpoint_version";
constexpr std::int64_t kCheckpointVersion = 1;

std::vector<std::pair<std::string, Array>> Trainer::weights() const {
  NamedArrays trained = state();
  auto weights = model().file().floatInitializers();
  for (auto &[name, array] : weights)
    if (auto found = trained.find(name); found != trained.end())
      array = found->second;
  return weights;
}

void Trainer::save(const std::string &path) const {
  writeFiles({{path, model().file().serialize(state())}});
}

void Trainer::setOptimizer(const Optimizer &next) {
  if (!model().optimizer())
    refuse(model().file().label(), ": it was compiled without an optimizer; make a trainer");
  setState(model().optimizer()->changesFor(next));
}

void Trainer::saveCheckpoint(const std::string &path) const {
  if (!hasStarted())
    refuse(path, ": the trainer has no state before its first step, since that decides its shapes; "
                 "take a step first, or give shapes=");
  NamedArrays arrays = state();
  arrays[kVersionKey] = Array::copyOf(DType::Int64, {}, &kCheckpointVersion);
  writeFiles({{path, serializeNpz({arrays.begin(), arrays.end()})}});
}

void Trainer::loadCheckpoint(const std::string &path) {
  NamedArrays arrays = readNpz(path);
  auto entry = arrays.extract(kVersionKey);
  std::int64_t version = 0;
  if (!entry || entry.mapped().dtype != DType::Int64 || !entry.mapped().shape.empty())
    refuse(path, ": this is no checkpoint of benday's; give a file that save_checkpoint wrote");
  std::memcpy(&version, entry.mapped().bytes.data(), sizeof version);
  if (version != kCheckpointVersion)
    refuse(path, ": the checkpoint is of format ", version, ", and this benday reads format ",
           kCheckpointVersion, "; upgrade benday");
  try {
    setState(arrays, /*isWhole=*/true);
  } catch (Error &error) {
    error.prepend(path);
    throw;
  }
}

} // namespace benday
