#include "benday/Runtime/MemoryFile.h"

#include "benday/Support/Error.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <system_error>

namespace benday {

MemoryFile::MemoryFile(std::string_view bytes)
    : file(nullptr, std::fclose), spelling("/proc/self/fd/"), sizeBytes(bytes.size()) {
  int descriptor = memfd_create("benday", MFD_CLOEXEC);
  file.reset(descriptor < 0 ? nullptr : fdopen(descriptor, "w"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0)
    refuse("cannot hold the compiled code in memory: ", std::generic_category().message(errno));

  // Descriptors are reused, and keeping them open would use them all up.
  static std::atomic<std::uint64_t> serial = 0;
  for (std::uint64_t bits = serial++; bits != 0; bits >>= 1)
    spelling += (bits & 1) != 0 ? "./" : "/";
  spelling += std::to_string(descriptor);
}

void MemoryFile::discard() {
  fallocate(fileno(file.get()), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
            static_cast<off_t>(sizeBytes));
}

} // namespace benday
