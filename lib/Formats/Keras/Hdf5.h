#pragma once

#include "benday/Support/Array.h"

#include <mutex>
#include <optional>

namespace benday::formats::keras {

/// An HDF5 file in memory. Nothing outside it is opened: links to other files, external storage
/// and filter plug-ins are refused. Paths are relative to the root, and "" is the root itself.
class Hdf5File {
public:
  /// `bytes` are copied.
  explicit Hdf5File(std::string_view bytes);
  ~Hdf5File();
  Hdf5File(const Hdf5File &) = delete;
  Hdf5File &operator=(const Hdf5File &) = delete;

  bool has(const std::string &path) const;
  /// An attribute that is a string or a list of them. Unset if it is absent.
  std::optional<std::vector<std::string>> strings(const std::string &path,
                                                  const std::string &attribute) const;
  /// A dataset of any numeric type, as float32.
  Array floats(const std::string &path);

private:
  class Handle;
  /// Invalid if there is nothing at `path`.
  Handle open(const std::string &path) const;

  /// Not every build of the library is thread-safe.
  std::unique_lock<std::mutex> lock;
  /// Turns the library's printing of errors back on.
  std::shared_ptr<void> silence;
  std::unique_ptr<Handle> file;
  /// How much of the file no dataset has claimed yet.
  std::size_t unreadBytes;
};

} // namespace benday::formats::keras
