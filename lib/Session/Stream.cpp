#include "benday/Session/Stream.h"

#include "GrowingState.h"
#include "benday/Formats/StoredTensors.h"
#include "benday/Storage/Checkpoint.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"

#include <cstring>
#include <utility>

namespace benday {

using namespace session;

constexpr const char *kStateRemedy = "; give the state of this model and optimizer";

using StoredByName = llvm::StringMap<StoredTensor>;

static StoredByName storedByName(const ModelFile &file) {
  StoredByName byName;
  for (const StoredTensor &stored : storedTensorsOf(file.proto()))
    byName[stored.name] = stored;
  return byName;
}

/// Whether `state` is a weight outside the initializers, or a moment of one such as "Accl1___w".
/// The first benday did not train those, so its checkpoints lack them.
static bool isBeyondInitializers(llvm::StringRef state, const StoredByName &stored) {
  auto found = stored.find(stored.contains(state) ? state : state.split("___").second);
  return found != stored.end() && !found->second.isMainInitializer;
}

static void requireSameType(const ModelFile &file, const TensorInfo &state, const Array &array) {
  if (state.dtype != array.dtype || state.shape != array.shape)
    refuse(file.label(), ": the state \"", state.name, "\" is ", infoOf(state.dtype).name, " ",
           toString(state.shape), ", not ", infoOf(array.dtype).name, " ", toString(array.shape),
           kStateRemedy);
}

Stream::Stream(std::shared_ptr<const Model> model, std::optional<std::uint64_t> seed)
    : shared(std::move(model)), seed(seed) {
  if (shared->onlyVariant())
    switchTo(shared->onlyVariant());
}

void Stream::withContext(const SharedVariant &variant, llvm::function_ref<void(Context &)> work) {
  std::scoped_lock lock(mutex);
  if (variant.get() != current) {
    variant->onlyPredicts() ? lendStateTo(variant) : switchTo(variant);
    dropSpareContexts();
  }
  work(*currentContext);
}

/// Frees those that no later call will use. Each of a trainer's has a copy of the weights, so it
/// keeps just one for its steps and one for its predictions.
void Stream::dropSpareContexts() {
  std::erase_if(contexts, [&](const auto &entry) {
    const Variant *variant = entry.first.get();
    bool isReplaced = model().optimizer() && variant->onlyPredicts() == current->onlyPredicts();
    return (variant->isRetired() || isReplaced) && variant != current && variant != layout.get() &&
           llvm::none_of(llvm::make_second_range(homes),
                         [&](const Home &home) { return home.variant == variant; });
  });
}

std::span<std::byte> Stream::bytesInUse(const Home &home) const {
  if (!home.slot->growingAxis)
    return home.bytes;
  std::int64_t length = 0;
  std::memcpy(&length, homes.at(home.slot->lengthName()).bytes.data(), sizeof length);
  return home.bytes.first(home.bytes.size() / home.slot->tensor.shape.front().fixed() * length);
}

Context &Stream::moveStateTo(const SharedVariant &variant, bool onlyCarried) {
  auto slots = llvm::make_filter_range(variant->signature().states, [&](const StateSlot &slot) {
    return slot.isCarried() || !onlyCarried;
  });
  for (const StateSlot &slot : slots) {
    auto home = homes.find(slot.tensor.name);
    if (home != homes.end() && home->second.slot->tensor.shape != slot.tensor.shape)
      refuse(model().file().label(), ": the state \"", slot.tensor.name, "\" has the shape ",
             toString(home->second.slot->tensor.shape), ", but these inputs need ",
             toString(slot.tensor.shape), "; reset the stream first, or use another");
  }

  if (currentContext)
    currentContext->settle();
  Context &context = contexts.try_emplace(variant, variant->executable()).first->second;
  for (const StateSlot &slot : slots) {
    Home here{&slot, context.bytesOf(slot), variant.get()};
    auto [home, isNew] = homes.try_emplace(slot.tensor.name, here);
    if (isNew && seed && slot.role == StateRole::Random)
      std::memcpy(here.bytes.data(), &*seed, sizeof *seed);
    if (home->second.slot != here.slot)
      llvm::copy(bytesInUse(home->second), here.bytes.begin());
    home->second = here;
  }
  return context;
}

void Stream::switchTo(const SharedVariant &variant) {
  for (auto request = waiting.begin(); request != waiting.end(); ++request) {
    try {
      checkFit(*request, *variant);
    } catch (const Error &) {
      // It is refused as late as this, but it must still change nothing.
      waiting.erase(request);
      current = nullptr;
      throw;
    }
  }
  currentContext = &moveStateTo(variant, /*onlyCarried=*/false);
  currentContext->resume();
  layout = variant;
  current = variant.get();
  for (const Request &request : std::exchange(waiting, {}))
    apply(request);
}

/// A prediction advances the carried state as a step does, and works on a copy of the weights.
void Stream::lendStateTo(const SharedVariant &predictor) {
  current = nullptr;
  Context &context = moveStateTo(predictor, /*onlyCarried=*/true);
  StoredByName stored = layout ? StoredByName() : storedByName(model().file());
  for (const StateSlot &slot : predictor->signature().states) {
    const std::string &name = slot.tensor.name;
    std::span<std::byte> bytes = context.bytesOf(slot);
    if (slot.role == StateRole::Random)
      continue;
    if (!slot.isCarried() && homes.contains(name)) {
      llvm::copy(homes.at(name).bytes, bytes.begin());
    } else if (!slot.isCarried() && stored.contains(name)) {
      Array initial = stored[name].read(model().file());
      llvm::copy(initial.bytes, bytes.begin());
    }
    for (Request &request : waiting) {
      auto given = request.arrays.extract(name);
      if (!given)
        continue;
      requireSameType(model().file(), slot.tensor, given.mapped());
      llvm::copy(given.mapped().bytes, bytes.begin());
      if (!slot.isCarried())
        request.arrays.insert(std::move(given));
    }
  }
  current = predictor.get();
  currentContext = &context;
}

void Stream::reset() {
  std::scoped_lock lock(mutex);
  for (auto &[variant, context] : contexts)
    context.reset();
  if (model().onlyVariant() && guests.empty())
    return;
  // The next call may then bring state of another shape.
  std::erase_if(homes, [](const auto &entry) { return entry.second.slot->isCarried(); });
  current = nullptr;
  if (layout && !model().onlyVariant() &&
      std::ranges::any_of(layout->signature().states, &StateSlot::isCarried))
    layout = nullptr;
  if (waiting.empty())
    return;
  // All that is not carried is a tensor of the file, or has a reserved prefix.
  StoredByName stored = storedByName(model().file());
  for (Request &request : waiting)
    std::erase_if(request.arrays, [&](const auto &entry) {
      return !stored.contains(entry.first) && !llvm::StringRef(entry.first).contains("___");
    });
}

bool Stream::hasStarted() const {
  std::scoped_lock lock(mutex);
  return llvm::any_of(contexts, [](const auto &entry) { return !entry.first->onlyPredicts(); });
}

const Model &Stream::adopt(std::unique_ptr<const Model> predictor) {
  std::scoped_lock lock(mutex);
  return *guests.emplace_back(std::move(predictor));
}

bool Stream::hasState(const std::string &name) const {
  std::scoped_lock lock(mutex);
  return homes.contains(name);
}

NamedArrays Stream::state() const {
  std::scoped_lock lock(mutex);
  if (currentContext)
    currentContext->settle();
  NamedArrays state;
  for (const Request &request : llvm::reverse(waiting))
    state.insert(request.arrays.begin(), request.arrays.end());
  NamedArrays stored;
  for (const auto &[name, home] : homes) {
    Shape shape = home.slot->tensor.shape.fixed();
    if (home.slot->growingAxis)
      std::memcpy(shape.data(), homes.at(home.slot->lengthName()).bytes.data(),
                  sizeof shape.front());
    stored[name] = Array::copyOf(home.slot->tensor.dtype, shape, home.bytes.data());
  }
  for (const Home &home : llvm::make_second_range(homes))
    if (home.slot->growingAxis)
      presentToUser(stored, *home.slot);
  state.merge(stored);
  return state;
}

void Stream::checkFit(const Request &request, const Variant &variant) const {
  std::map<std::string, TensorInfo> slots;
  // A stream that has just been reset may have no carried state at all. Nor has what C saves.
  auto isGiven = [&](const StateSlot &slot) {
    return slot.isCarried() && request.arrays.contains(slot.tensor.name);
  };
  bool wasReset = (!model().onlyVariant() || model().optimizer()) &&
                  std::ranges::none_of(variant.signature().states, isGiven);
  std::set<std::string> growing;
  for (const StateSlot &slot : variant.signature().states) {
    if (!slot.isCarried() || !wasReset)
      slots[slot.tensor.name] = slot.tensor;
    if (slot.growingAxis)
      growing.insert(slot.tensor.name);
  }
  const ModelFile &file = model().file();
  for (const auto &[name, array] : asStored(request.arrays, variant.signature())) {
    auto slot = slots.extract(name);
    if (!slot)
      refuse(file.label(), ": there is no state \"", name, "\"", kStateRemedy);
    if (growing.contains(name) && !array.shape.empty())
      slot.mapped().shape.front() = smaller(slot.mapped().shape.front(), array.shape.front());
    requireSameType(file, slot.mapped(), array);
  }
  if (!request.isWhole || slots.empty())
    return;
  StoredByName stored = storedByName(file);
  for (const std::string &name : llvm::make_first_range(slots))
    if (!isBeyondInitializers(name, stored))
      refuse(file.label(), ": the state \"", name, "\" is missing", kStateRemedy);
}

/// The file tells the weights' types before any call does, and `save` may come before any call.
void Stream::checkWeights(const NamedArrays &arrays) const {
  const ModelFile &file = model().file();
  for (const StoredTensor &stored : storedTensorsOf(file.proto()))
    if (auto given = arrays.find(stored.name); given != arrays.end())
      requireSameType(file, {stored.name, stored.read(file).dtype, stored.shape}, given->second);
}

/// The variant of `layout` must be current.
void Stream::apply(const Request &request) {
  if (request.isWhole)
    currentContext->restart();
  currentContext->settle();
  for (const auto &[name, array] : asStored(request.arrays, layout->signature()))
    llvm::copy(array.bytes, homes.at(name).bytes.begin());
  currentContext->resume();
}

void Stream::setState(const NamedArrays &arrays, bool isWhole) {
  std::scoped_lock lock(mutex);
  Request request{arrays, isWhole};
  if (layout) {
    checkFit(request, *layout);
    if (current != layout.get())
      switchTo(layout);
    return apply(request);
  }
  checkWeights(arrays);
  for (auto &[name, array] : request.arrays)
    array = Array::copyOf(array.dtype, array.shape, array.bytes.data());
  // One that gives the same names again, as a schedule of rates does, takes the other's place.
  std::erase_if(waiting, [&](const Request &earlier) {
    return earlier.isWhole == isWhole &&
           llvm::equal(llvm::make_first_range(earlier.arrays), llvm::make_first_range(arrays));
  });
  waiting.push_back(std::move(request));
  current = nullptr;
}

void Stream::saveCheckpoint(const std::string &path) const {
  if (!hasStarted())
    refuse(path, ": there is no state before the first call, since that decides its shapes; "
                 "make a call first, or give shapes=");
  writeCheckpoint(path, state());
}

void Stream::loadCheckpoint(const std::string &path) {
  NamedArrays arrays = readCheckpoint(path, model().file());
  atPlace(path, [&] { setState(arrays, /*isWhole=*/true); });
}

const StateSlot &Stream::exchangedSlot() const {
  if (!layout || !layout->signature().exchanged)
    refuse(model().file().label(), ": there are no gradients to exchange");
  return *layout->signature().exchanged;
}

std::pair<DType, std::span<std::byte>> Stream::exchanged() {
  std::scoped_lock lock(mutex);
  const StateSlot &slot = exchangedSlot();
  return {slot.tensor.dtype, contexts.at(layout).bytesOf(slot)};
}

void Stream::update() {
  std::scoped_lock lock(mutex);
  exchangedSlot();
  if (current != layout.get())
    switchTo(layout);
  currentContext->update();
}

} // namespace benday
