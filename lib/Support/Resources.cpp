#include "benday/Support/Resources.h"

#include <sys/mman.h>

#include <filesystem>

namespace benday {

/// glibc gives a thread its heap in steps of 64 MiB, and maps twice that to align one. Failing
/// that, each small allocation takes a whole page. The rest is for the stack of a new thread.
constexpr std::int64_t kMarginBytes = std::int64_t{128 + 16} << 20;

void requireRoom(std::string_view task, std::int64_t bytes) {
  // Untouched pages cost nothing, yet count against each limit that can make `malloc` fail.
  std::int64_t wanted = bytes + kMarginBytes;
  void *room = mmap(nullptr, wanted, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED)
    throw OutOfMemory(text("out of memory: ", task, " needs room for ", wanted >> 20,
                           " MiB more; free some memory, or raise the process's limit"));
  munmap(room, wanted);
}

void requireRoomToRead(const std::string &path) {
  std::error_code absent;
  std::uintmax_t bytes = std::filesystem::file_size(path, absent);
  requireRoom("reading " + path, absent ? 0 : 3 * static_cast<std::int64_t>(bytes));
}

} // namespace benday
