#include "benday/Support/Array.h"

#include "benday/Support/Error.h"

#include <algorithm>
#include <array>

namespace benday {

std::span<const DTypeInfo> allDTypes() {
  static constexpr auto table = std::to_array<DTypeInfo>({
      {DType::Float32, "float32", "float", 'f', 4},
      {DType::Float64, "float64", "double", 'f', 8},
      {DType::Float16, "float16", "uint16_t", 'f', 2},
      {DType::Int8, "int8", "int8_t", 'i', 1},
      {DType::Int16, "int16", "int16_t", 'i', 2},
      {DType::Int32, "int32", "int32_t", 'i', 4},
      {DType::Int64, "int64", "int64_t", 'i', 8},
      {DType::UInt8, "uint8", "uint8_t", 'u', 1},
      {DType::UInt16, "uint16", "uint16_t", 'u', 2},
      {DType::UInt32, "uint32", "uint32_t", 'u', 4},
      {DType::UInt64, "uint64", "uint64_t", 'u', 8},
      {DType::Bool, "bool", "uint8_t", 'b', 1},
  });
  return table;
}

const DTypeInfo &infoOf(DType dtype) {
  return *std::ranges::find(allDTypes(), dtype, &DTypeInfo::dtype);
}

DType dtypeFromOnnx(std::int64_t code) {
  for (const DTypeInfo &info : allDTypes())
    if (static_cast<std::int64_t>(info.dtype) == code)
      return info.dtype;
  refuse("ONNX element type ", code,
         " is not supported; export with float16, float32, float64, integers or bool");
}

std::int64_t elementCount(std::span<const std::int64_t> shape) {
  // Leaves room to count bytes and to add offsets without overflow.
  constexpr std::int64_t limit = std::int64_t{1} << 56;
  std::int64_t count = 1;
  for (std::int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > limit)
      refuse("no tensor can have the shape ", toString(shape));
  return count;
}

std::string toString(std::span<const std::int64_t> shape) {
  std::string result;
  for (std::int64_t size : shape)
    result += (result.empty() ? "" : ", ") + (size == kExtent ? "?" : std::to_string(size));
  return "[" + result + "]";
}

Array Array::copyOf(DType dtype, Shape shape, const void *data) {
  const auto *first = static_cast<const std::byte *>(data);
  auto storage = std::make_shared<std::vector<std::byte>>(first, first + elementCount(shape) *
                                                                             infoOf(dtype).bytes);
  return {dtype, std::move(shape), *storage, storage};
}

} // namespace benday
