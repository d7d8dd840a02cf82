#include "benday/Driver/Stream.h"

#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include <algorithm>

namespace benday {

void Stream::run(const Variant &variant, Arguments arguments, std::span<void *const> outputs) {
  std::scoped_lock lock(mutex);
  if (&variant != current)
    switchTo(variant);
  variant.runIn(*currentContext, arguments, outputs);
}

void Stream::switchTo(const Variant &variant) {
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
  current = &variant;
  currentContext = &context;
}

void Stream::reset() {
  std::scoped_lock lock(mutex);
  for (auto &[variant, context] : contexts)
    context.reset();
  // The next call may then bring state of another shape.
  std::erase_if(homes, [](const auto &entry) { return entry.second.slot->carried; });
  current = nullptr;
}

std::map<std::string, Array> Stream::lastingState() const {
  std::scoped_lock lock(mutex);
  std::map<std::string, Array> state;
  for (const auto &[name, home] : homes)
    if (const TensorInfo &tensor = home.slot->tensor; !home.slot->carried)
      state[name] = Array::copyOf(tensor.dtype, tensor.shape, home.bytes.data());
  return state;
}

std::vector<std::pair<std::string, Array>> Trainer::weights() const {
  std::map<std::string, Array> trained = lastingState();
  auto weights = model().file().floatInitializers();
  for (auto &[name, array] : weights)
    if (auto found = trained.find(name); found != trained.end())
      array = found->second;
  return weights;
}

void Trainer::save(const std::string &path) const {
  writeFiles({{path, model().file().serialize(lastingState())}});
}

} // namespace benday
