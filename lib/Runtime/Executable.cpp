#include "benday/Runtime/Executable.h"

#include "benday/Runtime/MemoryFile.h"
#include "benday/Support/Error.h"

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
}

static void checkStatus(int status, const Signature &signature) {
  if (status == Success)
    return;
  if (status >= FirstCheck && status - FirstCheck < std::ssize(signature.checks))
    refuse(signature.checks[status - FirstCheck]);
  if (status == UnsupportedCpu)
    refuse("this CPU lacks instructions that the code uses; compile for this one");
  refuse("the compiled code failed with status ", status);
}

Context::Context(const Executable &executable)
    : executable(&executable), memory(nullptr, std::free) {
  const Signature &signature = executable.signature();
  std::size_t bytes = (signature.contextBytes / kContextAlignment + 1) * kContextAlignment;
  memory.reset(static_cast<std::byte *>(std::aligned_alloc(kContextAlignment, bytes)));
  if (!memory)
    refuse("cannot allocate the ", signature.contextBytes,
           " bytes that a call needs; use smaller shapes or a lower bound");
  checkStatus(executable.init(memory.get()), signature);
  lendThreads();
}

void Context::restart() {
  executable->restart(memory.get());
  lendThreads();
}

void Context::lendThreads() {
  if (executable->signature().threads > 1)
    executable->setParallelFor(memory.get(), parallelFor, nullptr);
}

void Context::run(std::span<const std::int64_t> sizes, void *const *tensors) {
  checkStatus(executable->entries.front()(memory.get(), sizes.data(), tensors),
              executable->signature());
}

void Context::update() {
  std::vector<std::int64_t> unused(signature().symbols.size());
  checkStatus(executable->entries.back()(memory.get(), unused.data(), nullptr), signature());
}

std::span<std::byte> Context::bytesOf(const StateSlot &slot) const {
  std::size_t bytes = slot.tensor.mostBytes();
  return {memory.get() + slot.offsetBytes, bytes};
}

} // namespace benday
