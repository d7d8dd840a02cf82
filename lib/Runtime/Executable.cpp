#include "benday/Runtime/Executable.h"

#include "benday/Support/Error.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <system_error>

namespace benday {

/// A path to `descriptor` that is spelled like no earlier one. dlopen answers a path that it knows
/// with the library it has, and descriptors are reused; keeping them open would use them all up.
static std::string freshPathTo(int descriptor) {
  static std::atomic<std::uint64_t> serial = 0;
  std::string path = "/proc/self/fd/";
  for (std::uint64_t bits = serial++; bits != 0; bits >>= 1)
    path += (bits & 1) != 0 ? "./" : "/";
  return path + std::to_string(descriptor);
}

static std::shared_ptr<void> openLibrary(std::string_view bytes) {
  auto close = [](std::FILE *file) { std::fclose(file); };
  int descriptor = memfd_create("benday", MFD_CLOEXEC);
  std::unique_ptr<std::FILE, decltype(close)> file(descriptor < 0 ? nullptr
                                                                  : fdopen(descriptor, "w"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0)
    refuse("cannot hold the compiled code in memory: ", std::generic_category().message(errno));
  void *library = dlopen(freshPathTo(descriptor).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    refuse("cannot load the compiled code: ", dlerror());
  return {library, dlclose};
}

Executable::Executable(std::string_view sharedLibrary, Signature signature)
    : interface(std::move(signature)), library(openLibrary(sharedLibrary)) {
  auto bind = [&]<typename Function>(Function *&function, const char *suffix) {
    function =
        reinterpret_cast<Function *>(dlsym(library.get(), (interface.name + suffix).c_str()));
    if (!function)
      refuse("the compiled code does not define ", interface.name, suffix);
  };
  bind(init, "_init");
  bind(restart, "_restart");
  if (interface.exchanged)
    bind(update, "_update");
  bind(run, "_run_array");
  bind(reset, "_reset");
  bind(setParallelFor, "_set_parallel_for");
}

static void checkStatus(int status, const Signature &signature) {
  if (status == Success)
    return;
  if (status >= FirstCheck && status - FirstCheck < std::ssize(signature.checks))
    refuse(signature.checks[status - FirstCheck]);
  if (status == BadExtent && signature.extent)
    refuse("the extent \"", signature.extent->name, "\" is out of range; its bound is ",
           signature.extent->bound);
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

void Context::run(std::int64_t extent, void *const *tensors) {
  checkStatus(executable->run(memory.get(), extent, tensors), executable->signature());
}

void Context::update() {
  checkStatus(executable->update(memory.get(), 0), executable->signature());
}

std::span<std::byte> Context::bytesOf(const StateSlot &slot) const {
  std::size_t bytes = elementCount(slot.tensor.shape) * infoOf(slot.tensor.dtype).bytes;
  return {memory.get() + slot.offsetBytes, bytes};
}

} // namespace benday
