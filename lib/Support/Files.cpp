#include "benday/Support/Files.h"

#include "benday/Support/Resources.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

namespace benday {

namespace fs = std::filesystem;

std::string readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (buffer.getError() == std::errc::not_enough_memory)
    throw OutOfMemory(path +
                      ": out of memory for the file; free some, or raise the process's limit");
  if (!buffer)
    refuse(path, ": cannot read the file: ", buffer.getError().message(), "; check the path");
  return (*buffer)->getBuffer().str();
}

static void checkWritten(std::error_code error, const std::string &path) {
  if (error)
    refuse(path, ": cannot write the file: ", error.message(), "; choose another path");
}

static void checkWritten(bool succeeded, const std::string &path) {
  if (!succeeded)
    checkWritten(llvm::errnoAsErrorCode(), path);
}

static void writeBytes(llvm::raw_fd_ostream &stream, const OutputFile &file) {
  stream << file.bytes;
  // Some file systems tell only on closing that they are full.
  if (file.path == "-")
    stream.flush();
  else
    stream.close();
  std::error_code error = stream.error();
  stream.clear_error(); // Or else the stream's destructor aborts.
  checkWritten(error, file.path);
}

static void writeInPlace(const OutputFile &file) {
  std::error_code error;
  llvm::raw_fd_ostream stream(file.path, error);
  checkWritten(error, file.path);
  writeBytes(stream, file);
}

/// Where `path` leads, even through a link to a file that is not there yet.
static fs::path destinationOf(const std::string &path) {
  std::error_code error, absent;
  fs::path place = fs::weakly_canonical(fs::absolute(path, error), error);
  // A circle of links is an error already.
  while (!error && fs::is_symlink(place, absent))
    place = fs::weakly_canonical(place.parent_path() / fs::read_symlink(place, error), error);
  checkWritten(error, path);
  return place;
}

/// Writes a new file at `draft`. If it is to replace one, it gets that one's owner and permissions
/// before anyone else can open it.
static void writeDraft(const std::string &draft, const OutputFile &file) {
  struct stat earlier{};
  bool replaces = stat(file.path.c_str(), &earlier) == 0;
  checkWritten(!replaces || access(file.path.c_str(), W_OK) == 0, file.path);
  int descriptor =
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
  checkWritten(descriptor >= 0, file.path);
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  if (replaces) {
    // Only root may give a file away. What one group could do must not pass to another.
    bool keepsGroup = fchown(descriptor, earlier.st_uid, earlier.st_gid) == 0 ||
                      fchown(descriptor, -1, earlier.st_gid) == 0;
    fchmod(descriptor, earlier.st_mode & (keepsGroup ? 0777 : 0707));
  }
  writeBytes(stream, file);
}

void writeFiles(const std::vector<OutputFile> &files) {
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
      writeInPlace(file);
      continue;
    }
    fs::path destination = destinationOf(file.path);
    llvm::SmallString<32> name;
    llvm::sys::fs::createUniquePath(".benday-%%%%%%%%%%%%", name, /*MakeAbsolute=*/false);
    drafts.push_back({destination.parent_path() / name.c_str(), destination});
    writeDraft(drafts.back().path, file);
  }
  for (const Draft &draft : drafts)
    checkWritten(llvm::sys::fs::rename(draft.path, draft.destination), draft.destination);
}

} // namespace benday
