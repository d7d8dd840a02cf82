#pragma once

#include "benday/Support/Array.h"

namespace benday::formats::ncnn {

/// One tensor of a .bin file. The file has no names or sizes; those follow from the layers.
struct Record {
  std::string role;
  Shape shape;
  /// Whether it starts with a word that tells its encoding. If not, it is float32.
  bool isFlagged = false;
  bool mayBeInt8 = false;
};

/// Reads the .bin file beside a .param file, one record after another.
class WeightFile {
public:
  explicit WeightFile(const std::string &paramPath);
  WeightFile(std::string path, std::string contents)
      : path(std::move(path)), contents(std::make_shared<std::string>(std::move(contents))) {}

  const std::string &filePath() const { return path; }
  std::string_view bytes() const { return contents ? *contents : std::string_view(); }

  /// As float32 or int8, without a copy where it is stored so.
  Array read(const Record &record);
  /// Refuses a file with more in it, since it was then written for other layers.
  void requireEnd() const;

private:
  std::string_view take(std::int64_t count, const Record &record);

  std::string path;
  /// Null if there is no file, which is no fault until a layer has weights.
  std::shared_ptr<const std::string> contents;
  std::size_t position = 0;
};

} // namespace benday::formats::ncnn
