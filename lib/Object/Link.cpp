#include "benday/Object/Link.h"

#include "Library.h"
#include "benday/Runtime/MemoryFile.h"
#include "benday/Support/ForkGuard.h"
#include "benday/Support/Resources.h"
#include "benday/Target/Target.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/TargetParser/Triple.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <deque>
#include <mutex>
#include <utility>

LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(wasm)

namespace benday {

/// What lld makes of `arguments`, from inputs of `inputBytes`. The first argument names its driver.
/// `discardInputs` is called once lld has no more use for them.
static std::string runLld(std::vector<const char *> arguments, std::size_t inputBytes = 0,
                          llvm::function_ref<void()> discardInputs = nullptr) {
  // lld keeps its state in globals.
  ForkGuard guard;
  static std::mutex mutex;
  static bool isUsable = true;
  std::scoped_lock lock(mutex);
  if (!isUsable)
    refuse("the linker has failed before and cannot run again; restart the program");

  // Nothing may fail while lld writes. It maps its inputs and builds its output, and the library
  // is read into pages that cost nothing until then.
  std::size_t outputBytes = inputBytes + inputBytes / 8 + (1 << 20);
  requireRoom("linking", static_cast<std::int64_t>(inputBytes + 2 * outputBytes));
  std::string library;
  library.reserve(outputBytes);
  std::vector<char> chunk(1 << 16);

  // The output is a pipe, because for a regular file lld would take over the process's signals.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    refuse("cannot link the compiled code: ", std::generic_category().message(errno));
  auto closeReadingEnd = llvm::make_scope_exit([&] { close(ends[0]); });
  std::string output = text("/proc/self/fd/", ends[1]);
  // One thread, because LLVM's pool does not survive fork.
  arguments.insert(arguments.end(), {"--threads=1", "-o", output.c_str()});

  // lld frees some of its memory only when its thread ends.
  std::string messages;
  lld::Result result{};
  // The thread's function closes the pipe as it is destroyed, whether it has run or not.
  auto closeWritingEnd = llvm::make_scope_exit([&] { close(ends[1]); });
  std::jthread linker = startThread("linking", [&, closing = std::move(closeWritingEnd)] {
    llvm::raw_string_ostream stream(messages);
    result = lld::lldMain(arguments, stream, stream,
                          {{lld::Gnu, &lld::elf::link}, {lld::Wasm, &lld::wasm::link}});
  });
  while (std::size_t count = llvm::cantFail(llvm::sys::fs::readNativeFile(ends[0], chunk))) {
    if (library.empty() && discardInputs)
      discardInputs();
    library.append(chunk.data(), count);
  }
  linker.join();
  isUsable = result.canRunAgain;
  if (result.retCode != 0)
    refuse("cannot link the compiled code: ", llvm::StringRef(messages).trim().str());
  return library;
}

/// The names by which the target's loader knows the libraries that an object may need.
static std::vector<std::string> systemLibraries(const llvm::Triple &target) {
  if (target.isAndroid())
    return {"libm.so", "libc.so"};
  if (target.isMusl())
    return {"libc.so"};
  // Its C library lacks 64-bit division and conversions, and the routines that unwind tables name.
  if (target.isARM())
    return {"libm.so.6", "libc.so.6", "libgcc_s.so.1"};
  return {"libm.so.6", "libc.so.6"};
}

std::string linkSharedLibrary(std::string object, const std::string &triple,
                              const std::string &fileName) {
  llvm::Triple target(llvm::Triple::normalize(triple));
  if (target.isWasm())
    refuse("WebAssembly has no shared libraries; write a module, with -o OUT.wasm");
  if (!triple.empty() && !target.isOSBinFormatELF())
    refuse("a shared library for ", triple,
           " needs that system's linker; write an object file, and link that there");
  // Most of an object is weights, so each copy of it is freed before the next but one is made.
  std::size_t objectBytes = object.size();
  MemoryFile input(std::exchange(object, {}));
  // Symbolic, because all the models of a process may have the same name.
  std::vector arguments = {"ld.lld", "-shared", "-Bsymbolic", "--eh-frame-hdr", input.path()};
  // With a soname, the loader searches for the library. Without, it takes the path that the linker
  // was given, which suits a `./net.so` beside its program. Android's loader takes no paths.
  if (fileName.starts_with("lib") || (target.isAndroid() && !fileName.empty()))
    arguments.insert(arguments.end(), {"-soname", fileName.c_str()});
  std::deque<MemoryFile> stubs;
  if (!triple.empty()) {
    // The target's libraries are not here. An empty one of the same name makes the result need it.
    const char *machine = Target::named(triple).abi.linkerMachine;
    for (const std::string &name : systemLibraries(target))
      arguments.push_back(stubs
                              .emplace_back(runLld({"ld.lld", "-shared", "-m", machine, "-soname",
                                                    name.c_str(), "/dev/null"}))
                              .path());
    // Android refuses a library that does not suit its pages of 16 KiB.
    if (target.isAndroid())
      arguments.push_back("-zmax-page-size=16384");
  } else if (Dl_info libm; dladdr(dlsym(RTLD_DEFAULT, "sinf"), &libm) != 0) {
    arguments.insert(arguments.end(), {"--as-needed", libm.dli_fname});
  }
  return runLld(arguments, objectBytes, [&] { input.discard(); });
}

static bool callsOtherCode(const std::string &object) {
  auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({object, "object"}));
  return llvm::any_of(file->symbols(), [](const llvm::object::SymbolRef &symbol) {
    return llvm::cantFail(symbol.getType()) == llvm::object::SymbolRef::ST_Function &&
           (llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0;
  });
}

std::string linkWebAssembly(std::string object, const Target &target) {
  // The library's symbols are hidden, so lld drops what is not called, and exports none.
  std::optional<MemoryFile> library;
  if (callsOtherCode(object))
    library.emplace(object::buildLibrary(target));
  std::size_t objectBytes = object.size();
  MemoryFile input(std::exchange(object, {}));
  // A stack that comes first traps when it overflows, and spares the weights.
  std::string stack = text("-zstack-size=", kWebAssemblyStackBytes);
  std::vector arguments = {
      "wasm-ld",       "--no-entry",  "--export-dynamic", "--export=__heap_base",
      "--stack-first", stack.c_str(), "--strip-all",      "--compress-relocations",
      input.path()};
  if (library)
    arguments.push_back(library->path());
  return runLld(arguments, objectBytes, [&] { input.discard(); });
}

} // namespace benday
