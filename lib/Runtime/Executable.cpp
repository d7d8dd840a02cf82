#include "benday/Runtime/Executable.h"

#include "benday/Runtime/MemoryFile.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/ScopeExit.h"

#include <cstring>
#include <dlfcn.h>

namespace benday {

static std::shared_ptr<void> openLibrary(std::string_view bytes) {
  void *library = dlopen(MemoryFile(bytes).path(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    refuse("cannot load the compiled code: ", dlerror());
  return {library, dlclose};
}

Executable::Executable(std::string_view sharedLibrary, Signature signature)
    : interface(std::move(signature)), library(openLibrary(sharedLibrary)) {
  auto bind = [&]<typename Function>(Function *&function, const std::string &suffix) {
    function =
        reinterpret_cast<Function *>(dlsym(library.get(), (interface.name + suffix).c_str()));
    if (!function)
      refuse("the compiled code does not define ", interface.name, suffix);
  };
  bind(init, "_init");
  bind(restart, "_restart");
  for (const Entry &entry : interface.entries)
    bind(entries.emplace_back(), "_" + entry.name + "_array");
  bind(reset, "_reset");
  bind(setParallelFor, "_set_parallel_for");
  if (interface.hasRings) {
    bind(settle, "_settle");
    bind(resume, "_resume");
  }
  if (interface.loadable) {
    bind(prepare, "_prepare");
    bind(setWeights, "_set_weights");
  }
}

static void checkStatus(int status, const Signature &signature) {
  if (status == Success)
    return;
  if (status >= FirstCheck && status - FirstCheck < std::ssize(signature.checks)) {
    const Check &check = signature.checks[status - FirstCheck];
    refuseFor(check.isAboutSizes ? Need::FixedSizes : Need::Nothing, check.message);
  }
  if (status == UnsupportedCpu)
    refuse("this CPU lacks instructions that the code uses; compile for this one");
  refuse("the compiled code failed with status ", status);
}

static AlignedMemory allocate(std::int64_t bytes) {
  std::size_t whole = (bytes / kContextAlignment + 1) * kContextAlignment;
  AlignedMemory memory(static_cast<std::byte *>(std::aligned_alloc(kContextAlignment, whole)),
                       std::free);
  if (!memory)
    refuse("cannot allocate the ", bytes,
           " bytes that a call needs; use smaller shapes or a lower bound");
  return memory;
}

Executable Executable::withWeights(const void *const *weights) const {
  Executable other = *this;
  other.prepared = allocate(interface.loadable->preparedBytes);
  checkStatus(prepare(other.prepared.get(), weights), interface);
  return other;
}

Context::Context(const Executable &executable)
    : executable(&executable), memory(allocate(signature().contextBytes)),
      shelves(nullptr, std::free) {
  checkStatus(executable.init(memory.get()), signature());
  lendThreadsAndWeights();
}

void Context::restart() {
  executable->restart(memory.get());
  lendThreadsAndWeights();
}

void Context::lendThreadsAndWeights() {
  if (executable->signature().threads > 1)
    executable->setParallelFor(memory.get(), parallelFor, nullptr);
  if (executable->prepared)
    checkStatus(executable->setWeights(memory.get(), executable->prepared.get()), signature());
}

void Context::settle() {
  if (executable->settle)
    executable->settle(memory.get());
}

void Context::resume() {
  if (executable->resume)
    executable->resume(memory.get());
}

/// A call that runs out of room is made again, so this starts with much, unless that takes much.
void Context::guessRoom() {
  constexpr std::int64_t kMostRoom = 1 << 16, kMostGuessedBytes = 1 << 26;
  const Signature &all = signature();
  auto fits = [&] {
    std::int64_t bytes = all.shelfBytes(sizes);
    for (const TensorInfo &output : all.outputs())
      bytes += TensorInfo{"", output.dtype, all.peakShape(output, sizes)}.mostBytes();
    return bytes <= kMostGuessedBytes;
  };
  for (std::int64_t room = kMostRoom; room > 0; room /= 4) {
    for (std::size_t index = all.givenSymbols(); index < sizes.size(); ++index)
      sizes[index] = std::min(all.symbols[index].bound, room);
    if (Outcome guess = attempt(fits); guess && guess.value())
      return;
  }
}

std::span<const std::int64_t> Context::reserve(std::span<const std::int64_t> given) {
  if (isReserved && std::ranges::equal(given, std::span(sizes).first(given.size())))
    return sizes;
  bool isFirst = sizes.empty();
  isReserved = false;
  sizes.resize(signature().symbols.size());
  std::ranges::copy(given, sizes.begin());
  if (isFirst && given.size() < sizes.size())
    guessRoom();
  // A count that is too large must not spoil the later calls.
  auto forget = llvm::make_scope_exit([&] { sizes.clear(); });
  Outcome needed = attempt([&] { return signature().shelfBytes(sizes); });
  if (!needed)
    needed.refusal().prepend("where " + signature().describe(sizes));
  if (std::int64_t bytes = needed.value(); bytes > shelfBytes) {
    shelves.reset();
    shelfBytes = 0;
    shelves = allocate(bytes);
    shelfBytes = bytes;
  }
  forget.release();
  isReserved = true;
  return sizes;
}

std::int64_t Context::valueOf(const Size &size) const {
  if (size.isFixed())
    return size.fixed();
  const std::vector<SizeSlot> &slots = signature().entries.front().sizes;
  std::int64_t value = 0;
  std::memcpy(&value, memory.get() + std::ranges::find(slots, size, &SizeSlot::size)->offsetBytes,
              sizeof value);
  return value;
}

bool Context::run(void *const *tensors) {
  const Signature &all = signature();
  int status = executable->entries.front()(memory.get(), shelves.get(), sizes.data(), tensors);
  // Only the symbol of the check that failed is sure to have been stored.
  if (status >= FirstCheck && status - FirstCheck < std::ssize(all.checks))
    if (const std::optional<Symbol> &symbol = all.checks[status - FirstCheck].lacksRoomFor) {
      std::int64_t count = valueOf(Size(*symbol));
      if (count > symbol->bound)
        refuse(all.checks[status - FirstCheck].message, ": it is ", count);
      sizes[std::ranges::find(all.symbols, *symbol) - all.symbols.begin()] =
          std::min(count + count / 2, symbol->bound);
      isReserved = false;
      return false;
    }
  checkStatus(status, all);
  return true;
}

void Context::update() {
  std::vector<std::int64_t> unused(signature().symbols.size());
  checkStatus(executable->entries.back()(memory.get(), nullptr, unused.data(), nullptr),
              signature());
}

std::span<std::byte> Context::bytesOf(const StateSlot &slot) const {
  std::size_t bytes = slot.tensor.mostBytes();
  return {memory.get() + slot.offsetBytes, bytes};
}

} // namespace benday
