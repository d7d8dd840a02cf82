#include "benday/Storage/Checkpoint.h"

#include "benday/Storage/SavedState.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include <cstring>

namespace benday {

/// A checkpoint is an .npz of the state by name, and of its format's version under this key.
constexpr const char *kVersionKey = "benday.checkpoint_version";
constexpr std::int64_t kCheckpointVersion = 1;

void writeCheckpoint(const std::string &path, NamedArrays state) {
  state[kVersionKey] = Array::copyOf(DType::Int64, {}, &kCheckpointVersion);
  writeFiles({{path, serializeNpz({state.begin(), state.end()})}});
}

NamedArrays readCheckpoint(const std::string &path, const ModelFile &model) {
  if (holdsSavedState(path))
    return readSavedState(path, model);
  NamedArrays arrays = readNpz(path);
  auto entry = arrays.extract(kVersionKey);
  std::int64_t version = 0;
  if (!entry || entry.mapped().dtype != DType::Int64 || !entry.mapped().shape.empty())
    refuse(path, ": this is no checkpoint of benday's; give a file that save_checkpoint wrote");
  std::memcpy(&version, entry.mapped().bytes.data(), sizeof version);
  if (version != kCheckpointVersion)
    refuse(path, ": the checkpoint is of format ", version, ", and this benday reads format ",
           kCheckpointVersion, "; upgrade benday");
  return arrays;
}

} // namespace benday
