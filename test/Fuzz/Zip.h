#pragma once

#include "benday/Support/Error.h"

#include <unistd.h>
#include <zip.h>

#include <fstream>
#include <map>

namespace benday {

/// A zip archive in the working folder, for the readers that take a path.
struct ScratchArchive {
  ScratchArchive(const char *extension, std::string_view bytes)
      : path(text("scratch", getpid(), extension)) {
    std::ofstream(path, std::ios::binary) << bytes;
  }
  ~ScratchArchive() { unlink(path.c_str()); }

  /// Adds or replaces members.
  void put(const std::map<std::string, std::string_view> &members) const {
    zip_t *archive =
        zip_open(path.c_str(), std::ifstream(path).peek() < 0 ? ZIP_TRUNCATE : 0, nullptr);
    for (const auto &[name, bytes] : members) {
      zip_source_t *source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
      zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_OVERWRITE);
      zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
    }
    zip_close(archive);
  }

  std::string path;
};

} // namespace benday
