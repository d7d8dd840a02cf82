#include "benday/Support/Files.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <filesystem>

namespace benday {

std::string readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    refuse(path, ": cannot read the file: ", buffer.getError().message(), "; check the path");
  return (*buffer)->getBuffer().str();
}

static void checkWritten(std::error_code error, const std::string &path) {
  if (error)
    refuse(path, ": cannot write the file: ", error.message(), "; choose another path");
}

static void writeBytes(const std::string &destination, const OutputFile &file) {
  std::error_code error;
  llvm::raw_fd_ostream stream(destination, error);
  checkWritten(error, file.path);
  stream << file.bytes;
  stream.flush();
  error = stream.error();
  stream.clear_error(); // Or else the stream's destructor aborts.
  checkWritten(error, file.path);
}

void writeFiles(const std::vector<OutputFile> &files) {
  namespace fs = std::filesystem;
  struct Draft {
    std::string path;
    std::string destination;
  };
  std::vector<Draft> drafts;
  auto removeDrafts = llvm::make_scope_exit([&] {
    for (const Draft &draft : drafts)
      std::ignore = llvm::sys::fs::remove(draft.path);
  });

  for (const OutputFile &file : files) {
    std::error_code error;
    // A device or a pipe must not be replaced. A folder is refused here, before anything has moved.
    fs::file_status status = fs::status(file.path, error);
    if (file.path == "-" || (fs::exists(status) && !fs::is_regular_file(status))) {
      writeBytes(file.path, file);
      continue;
    }
    fs::path destination = fs::weakly_canonical(fs::absolute(file.path, error), error);
    checkWritten(error, file.path);
    llvm::SmallString<32> name;
    llvm::sys::fs::createUniquePath(".benday-%%%%%%%%%%%%", name, /*MakeAbsolute=*/false);
    drafts.push_back({destination.parent_path() / name.c_str(), destination});
    writeBytes(drafts.back().path, file);
  }
  for (const Draft &draft : drafts)
    checkWritten(llvm::sys::fs::rename(draft.path, draft.destination), draft.destination);
}

} // namespace benday
