#include "benday/Driver/Link.h"

#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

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

std::string linkSharedLibrary(std::string_view object, bool forThisHost) {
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
  if (Dl_info libm; forThisHost && dladdr(dlsym(RTLD_DEFAULT, "sinf"), &libm) != 0)
    arguments.insert(arguments.end(), {"--as-needed", libm.dli_fname});
  runLld(arguments);
  return readFile(output);
}

} // namespace benday
