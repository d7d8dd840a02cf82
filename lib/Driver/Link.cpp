#include "benday/Driver/Link.h"

#include "benday/Runtime/MemoryFile.h"
#include "benday/Support/Error.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/TargetParser/Triple.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <deque>
#include <future>
#include <mutex>
#include <utility>

LLD_HAS_DRIVER(elf)

namespace benday {

/// The shared library that lld makes with `arguments`. `prepareToRead` is called once lld has no
/// more use for its inputs.
static std::string runLld(std::vector<const char *> arguments,
                          llvm::function_ref<void(std::string &)> prepareToRead = nullptr) {
  // lld keeps its state in globals.
  static std::mutex mutex;
  static bool isUsable = true;
  std::scoped_lock lock(mutex);
  if (!isUsable)
    refuse("the linker has failed before and cannot run again; restart the program");

  // The output is a pipe, because for a regular file lld would take over the process's signals.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    refuse("cannot link the compiled code: ", std::generic_category().message(errno));
  auto closeReadingEnd = llvm::make_scope_exit([&] { close(ends[0]); });
  std::string output = text("/proc/self/fd/", ends[1]);
  // One thread, because LLVM's pool does not survive fork.
  arguments.insert(arguments.begin(), {"ld.lld", "-shared", "--threads=1", "-o", output.c_str()});

  // lld frees some of its memory only when its thread ends.
  std::string messages;
  std::future<lld::Result> linker = std::async(std::launch::async, [&] {
    auto closeWritingEnd = llvm::make_scope_exit([&] { close(ends[1]); });
    llvm::raw_string_ostream stream(messages);
    return lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}});
  });
  std::string library;
  std::vector<char> chunk(1 << 16);
  while (std::size_t count = llvm::cantFail(llvm::sys::fs::readNativeFile(ends[0], chunk))) {
    if (library.empty() && prepareToRead)
      prepareToRead(library);
    library.append(chunk.data(), count);
  }
  lld::Result result = linker.get();
  isUsable = result.canRunAgain;
  if (result.retCode != 0)
    refuse("cannot link the compiled code: ", llvm::StringRef(messages).trim().str());
  return library;
}

/// The names by which the target's loader knows libm and libc.
static std::vector<std::string> systemLibraries(const llvm::Triple &target) {
  if (target.isAndroid())
    return {"libm.so", "libc.so"};
  if (target.isMusl())
    return {"libc.so"};
  return {"libm.so.6", "libc.so.6"};
}

std::string linkSharedLibrary(std::string object, const std::string &triple) {
  llvm::Triple target(llvm::Triple::normalize(triple));
  if (!triple.empty() && !target.isOSBinFormatELF())
    refuse("a shared library for ", triple,
           " needs that system's linker; write an object file, and link that there");
  // Most of an object is weights, so each copy of it is freed before the next but one is made.
  std::size_t objectBytes = object.size();
  MemoryFile input(std::exchange(object, {}));
  // Symbolic, because all the models of a process may have the same name.
  std::vector arguments = {"-Bsymbolic", input.path()};
  std::deque<MemoryFile> stubs;
  if (!triple.empty()) {
    // The target's libraries are not here. An empty one of the same name makes the result need it.
    const char *machine = target.isX86() ? "elf_x86_64" : "aarch64linux";
    for (const std::string &name : systemLibraries(target))
      arguments.push_back(
          stubs.emplace_back(runLld({"-m", machine, "-soname", name.c_str(), "/dev/null"})).path());
    // Android refuses a library that does not suit its pages of 16 KiB.
    if (target.isAndroid())
      arguments.push_back("-zmax-page-size=16384");
  } else if (Dl_info libm; dladdr(dlsym(RTLD_DEFAULT, "sinf"), &libm) != 0) {
    arguments.insert(arguments.end(), {"--as-needed", libm.dli_fname});
  }
  return runLld(arguments, [&](std::string &library) {
    input.discard();
    library.reserve(objectBytes + objectBytes / 8);
  });
}

} // namespace benday
