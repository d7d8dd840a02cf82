#include "benday/Driver/Link.h"

#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/TargetParser/Triple.h"

#include <dlfcn.h>

#include <mutex>

LLD_HAS_DRIVER(elf)

namespace benday {

static void runLld(llvm::ArrayRef<const char *> arguments) {
  // lld keeps its state in globals.
  static std::mutex mutex;
  static bool isUsable = true;
  std::scoped_lock lock(mutex);
  if (!isUsable)
    refuse("the linker has failed before and cannot run again; restart the program");

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  lld::Result result = lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}});
  isUsable = result.canRunAgain;
  if (result.retCode != 0)
    refuse("cannot link the compiled code: ", llvm::StringRef(messages).trim().str());
}

/// The names by which the target's loader knows libm and libc.
static std::vector<std::string> systemLibraries(const llvm::Triple &target) {
  if (target.isAndroid())
    return {"libm.so", "libc.so"};
  if (target.isMusl())
    return {"libc.so"};
  return {"libm.so.6", "libc.so.6"};
}

std::string linkSharedLibrary(std::string_view object, const std::string &triple) {
  llvm::Triple target(llvm::Triple::normalize(triple));
  if (!triple.empty() && !target.isOSBinFormatELF())
    refuse("a shared library for ", triple,
           " needs that system's linker; write an object file, and link that there");
  llvm::SmallString<128> folder;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("benday", folder))
    refuse("cannot make a temporary folder: ", error.message(), "; set TMPDIR to a writable one");
  auto removeFolder =
      llvm::make_scope_exit([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  std::string input = (folder + "/model.o").str();
  std::string output = (folder + "/model.so").str();
  writeFiles({{input, object}});

  // One thread, because LLVM's pool does not survive fork. Symbolic, because all the models of a
  // process may have the same name.
  std::vector arguments = {"ld.lld",      "-shared", "--threads=1", "-Bsymbolic",
                           input.c_str(), "-o",      output.c_str()};
  std::vector<std::string> stubs;
  if (!triple.empty()) {
    // The target's libraries are not here. An empty one of the same name makes the result need it.
    for (const std::string &name : systemLibraries(target)) {
      stubs.push_back((folder + "/" + name).str());
      runLld({"ld.lld", "-shared", "--threads=1", "-m",
              target.isX86() ? "elf_x86_64" : "aarch64linux", "-soname", name.c_str(), "/dev/null",
              "-o", stubs.back().c_str()});
    }
    for (const std::string &stub : stubs)
      arguments.push_back(stub.c_str());
    // Android refuses a library that does not suit its pages of 16 KiB.
    if (target.isAndroid())
      arguments.push_back("-zmax-page-size=16384");
  } else if (Dl_info libm; dladdr(dlsym(RTLD_DEFAULT, "sinf"), &libm) != 0) {
    arguments.insert(arguments.end(), {"--as-needed", libm.dli_fname});
  }
  runLld(arguments);
  return readFile(output);
}

} // namespace benday
