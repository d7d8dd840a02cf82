#include "benday/Driver/Stream.h"

#include "benday/Formats/SavedState.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace benday {

/// A checkpoint is an .npz of the state by name, and of its format's version under this key.
constexpr const char *kVersionKey = "benday.checkpoint_version";
constexpr std::int64_t kCheckpointVersion = 1;

Stream::Stream(std::shared_ptr<const Model> model) : shared(std::move(model)) {
  if (const Variant *variant = shared->onlyVariant())
    switchTo(*variant);
}

void Stream::run(const Variant &variant, Arguments arguments, std::span<void *const> outputs) {
  std::scoped_lock lock(mutex);
  if (&variant != current)
    switchTo(variant);
  variant.runIn(*currentContext, arguments, outputs);
}

void Stream::switchTo(const Variant &variant) {
  checkFit(waiting, waitingIsWhole, variant);
  const std::vector<StateSlot> &slots = variant.signature().states;
  for (const StateSlot &slot : slots) {
    auto home = homes.find(slot.tensor.name);
    if (home != homes.end() && home->second.slot->tensor.shape != slot.tensor.shape)
      refuse(model().file().label(), ": the state \"", slot.tensor.name, "\" has the shape ",
             toString(home->second.slot->tensor.shape), ", but these inputs need ",
             toString(slot.tensor.shape), "; reset the stream first, or use another");
  }

  Context &context = contexts.try_emplace(&variant, variant.executable()).first->second;
  for (const StateSlot &slot : slots) {
    Home here{&slot, context.bytesOf(slot)};
    Home &home = homes.try_emplace(slot.tensor.name, here).first->second;
    if (home.slot != here.slot)
      std::ranges::copy(home.bytes, here.bytes.begin());
    home = here;
  }
  for (const auto &[name, array] : std::exchange(waiting, {}))
    std::ranges::copy(array.bytes, homes.at(name).bytes.begin());
  waitingIsWhole = false;
  current = &variant;
  currentContext = &context;
}

void Stream::reset() {
  std::scoped_lock lock(mutex);
  for (auto &[variant, context] : contexts)
    context.reset();
  if (model().onlyVariant())
    return;
  // The next call may then bring state of another shape.
  std::erase_if(homes, [](const auto &entry) { return entry.second.slot->carried; });
  current = nullptr;
}

bool Stream::hasStarted() const {
  std::scoped_lock lock(mutex);
  return !contexts.empty();
}

NamedArrays Stream::state() const {
  std::scoped_lock lock(mutex);
  NamedArrays state = waiting;
  for (const auto &[name, home] : homes)
    state.try_emplace(
        name, Array::copyOf(home.slot->tensor.dtype, home.slot->tensor.shape, home.bytes.data()));
  return state;
}

void Stream::checkFit(const NamedArrays &arrays, bool isWhole, const Variant &variant) const {
  std::map<std::string, TensorInfo> slots;
  // A stream that has just been reset may have no carried state at all. Nor has what C saves.
  auto isGiven = [&](const StateSlot &slot) {
    return slot.carried && arrays.contains(slot.tensor.name);
  };
  bool wasReset = (!model().onlyVariant() || model().optimizer()) &&
                  std::ranges::none_of(variant.signature().states, isGiven);
  for (const StateSlot &slot : variant.signature().states)
    if (!slot.carried || !wasReset)
      slots[slot.tensor.name] = slot.tensor;
  const std::string &label = model().file().label();
  const char *remedy = "; give the state of this model and optimizer";
  for (const auto &[name, array] : arrays) {
    auto slot = slots.extract(name);
    if (!slot)
      refuse(label, ": there is no state \"", name, "\"", remedy);
    const TensorInfo &tensor = slot.mapped();
    if (tensor.dtype != array.dtype || tensor.shape != array.shape)
      refuse(label, ": the state \"", name, "\" is ", infoOf(tensor.dtype).name, " ",
             toString(tensor.shape), ", not ", infoOf(array.dtype).name, " ", toString(array.shape),
             remedy);
  }
  if (isWhole && !slots.empty())
    refuse(label, ": the state \"", slots.begin()->first, "\" is missing", remedy);
}

void Stream::setState(const NamedArrays &arrays, bool isWhole) {
  std::scoped_lock lock(mutex);
  if (current) {
    checkFit(arrays, isWhole, *current);
    if (isWhole)
      currentContext->reset();
    for (const auto &[name, array] : arrays)
      std::ranges::copy(array.bytes, homes.at(name).bytes.begin());
    return;
  }
  if (isWhole)
    waiting.clear();
  waitingIsWhole |= isWhole;
  for (const auto &[name, array] : arrays)
    waiting[name] = Array::copyOf(array.dtype, array.shape, array.bytes.data());
}

void Stream::saveCheckpoint(const std::string &path) const {
  if (!hasStarted())
    refuse(path, ": there is no state before the first call, since that decides its shapes; "
                 "make a call first, or give shapes=");
  NamedArrays arrays = state();
  arrays[kVersionKey] = Array::copyOf(DType::Int64, {}, &kCheckpointVersion);
  writeFiles({{path, serializeNpz({arrays.begin(), arrays.end()})}});
}

static NamedArrays readCheckpoint(const std::string &path) {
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

void Stream::loadCheckpoint(const std::string &path) {
  NamedArrays arrays =
      holdsSavedState(path) ? readSavedState(path, model().file()) : readCheckpoint(path);
  try {
    setState(arrays, /*isWhole=*/true);
  } catch (Error &error) {
    error.prepend(path);
    throw;
  }
}

const StateSlot &Stream::exchangedSlot() const {
  if (!currentContext || !currentContext->signature().exchanged)
    refuse(model().file().label(), ": there are no gradients to exchange");
  return *currentContext->signature().exchanged;
}

std::pair<DType, std::span<std::byte>> Stream::exchanged() {
  std::scoped_lock lock(mutex);
  const StateSlot &slot = exchangedSlot();
  return {slot.tensor.dtype, currentContext->bytesOf(slot)};
}

void Stream::update() {
  std::scoped_lock lock(mutex);
  exchangedSlot();
  currentContext->update();
}

} // namespace benday
