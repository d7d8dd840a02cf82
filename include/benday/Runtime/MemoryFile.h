#pragma once

#include <cstdio>
#include <memory>
#include <string>

namespace benday {

/// Bytes that the linker or the loader can open by a path, though they are on no disk.
class MemoryFile {
public:
  explicit MemoryFile(std::string_view bytes);

  /// It is spelled like no earlier one, since dlopen answers a path that it knows with the library
  /// it has.
  const char *path() const { return spelling.c_str(); }

  /// Gives the memory back. Whoever still has the file open reads zeros.
  void discard();

private:
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> file;
  std::string spelling;
  std::size_t sizeBytes;
};

} // namespace benday
