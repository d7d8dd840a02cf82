#include "WeightFile.h"

#include "../ForeignFormats.h"
#include "benday/Support/Error.h"
#include "benday/Support/Files.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <filesystem>

namespace benday::formats::ncnn {

namespace fs = std::filesystem;
using llvm::support::endian::read32le;

constexpr std::uint32_t kFloat32Flag = 0x0002C056;
constexpr std::uint32_t kFloat16Flag = 0x01306B47;
constexpr std::uint32_t kBFloat16Flag = 0x01348B83;
constexpr std::uint32_t kInt8Flag = 0x000D4B38;
/// After any other flag but 0 comes a table of this many floats, and then a byte for each element.
constexpr std::int64_t kTableSize = 256;

WeightFile::WeightFile(const std::string &paramPath)
    : path(fs::path(paramPath).replace_extension(".bin")) {
  for (const char *extension : {".bin", ".BIN", ".Bin"}) {
    fs::path candidate = fs::path(paramPath).replace_extension(extension);
    if (std::error_code absent; fs::exists(candidate, absent)) {
      path = candidate;
      contents = std::make_shared<std::string>(readFile(path));
      refuseLfsPointer(*contents, path);
      return;
    }
  }
}

std::string_view WeightFile::take(std::int64_t count, const Record &record) {
  if (!contents)
    refuse("its weights should be in ", path, ", which is missing; put that file there");
  std::size_t padded = llvm::alignTo(count, 4);
  if (padded > contents->size() - position)
    refuse(path, " is too short: it ends after ", contents->size(), " bytes, within the ",
           record.role, " ", toString(record.shape), "; copy it again, or use the .bin that was ",
           "written with this .param");
  position += padded;
  return std::string_view(*contents).substr(position - padded, count);
}

Array WeightFile::read(const Record &record) {
  std::int64_t count = elementCount(record.shape);
  std::uint32_t flag = record.isFlagged ? read32le(take(4, record).data()) : 0;
  if (flag == 0 || flag == kFloat32Flag) {
    std::string_view floats = take(4 * count, record);
    return {DType::Float32, record.shape, std::as_bytes(std::span(floats)), contents};
  }
  if (flag == kInt8Flag && record.mayBeInt8)
    return {DType::Int8, record.shape, std::as_bytes(std::span(take(count, record))), contents};
  if (flag == kInt8Flag)
    refuse(path, " holds its ", record.role, " as int8; use the model from before quantization");

  std::vector<float> values;
  if (flag == kFloat16Flag || flag == kBFloat16Flag) {
    std::string_view halves = take(2 * count, record);
    for (std::int64_t index = 0; index < count; ++index) {
      std::uint16_t bits = llvm::support::endian::read16le(&halves[2 * index]);
      values.push_back(flag == kFloat16Flag ? static_cast<float>(std::bit_cast<_Float16>(bits))
                                            : std::bit_cast<float>(std::uint32_t{bits} << 16));
    }
  } else {
    std::string_view table = take(4 * kTableSize, record);
    for (std::size_t entry : llvm::StringRef(take(count, record)).bytes())
      values.push_back(std::bit_cast<float>(read32le(&table[4 * entry])));
  }
  return Array::copyOf(DType::Float32, record.shape, values.data());
}

void WeightFile::requireEnd() const {
  if (contents && position < contents->size())
    refuse(path, " is too long: the layers use ", position, " of its ", contents->size(),
           " bytes; use the .bin that was written with this .param");
}

} // namespace benday::formats::ncnn
