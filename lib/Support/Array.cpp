#include "benday/Support/Array.h"

#include "benday/Support/Error.h"
#include "benday/Support/Limits.h"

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
      {DType::BFloat16, "bfloat16", "uint16_t", 'f', 2},
      {DType::Float8E4M3FN, "float8_e4m3fn", "uint8_t", 'f', 1},
      {DType::Float8E4M3FNUZ, "float8_e4m3fnuz", "uint8_t", 'f', 1},
      {DType::Float8E5M2, "float8_e5m2", "uint8_t", 'f', 1},
      {DType::Float8E5M2FNUZ, "float8_e5m2fnuz", "uint8_t", 'f', 1},
      {DType::Float8E8M0, "float8_e8m0fnu", "uint8_t", 'f', 1},
      {DType::Float4E2M1, "float4_e2m1fn", "uint8_t", 'f', 1, 4},
      {DType::Int4, "int4", "uint8_t", 'i', 1, 4},
      {DType::UInt4, "uint4", "uint8_t", 'u', 1, 4},
      {DType::Int2, "int2", "uint8_t", 'i', 1, 2},
      {DType::UInt2, "uint2", "uint8_t", 'u', 1, 2},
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
  constexpr std::int64_t kString = 8, kComplex64 = 14, kComplex128 = 15;
  refuse(code == kString                             ? "the element type string"
         : code == kComplex64 || code == kComplex128 ? "a complex element type"
                                                     : text("ONNX element type ", code),
         " is not supported; export with floats, integers or bool");
}

DType widened(DType dtype) {
  return infoOf(dtype).kind == 'f' && infoOf(dtype).bits < 32 ? DType::Float32 : dtype;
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

void requireBoundedTensor(DType dtype, const Sizes &shape) {
  if (std::ssize(shape) > kMostAxes)
    refuse("a tensor has ", shape.size(), " axes, and the limit is ", kMostAxes,
           "; merge some of them");
  std::int64_t bytes = infoOf(dtype).bytes;
  for (const Size &size : shape)
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size.least(), 1), &bytes) ||
        bytes > kMostTensorBytes)
      refuse("a tensor of ", infoOf(dtype).name, toString(shape), " is over the limit of ",
             kMostTensorBytes >> 30, " GiB; use smaller shapes");
}

Array Array::copyOf(DType dtype, Shape shape, const void *data) {
  const auto *first = static_cast<const std::byte *>(data);
  auto storage = std::make_shared<std::vector<std::byte>>(first, first + elementCount(shape) *
                                                                             infoOf(dtype).bytes);
  return {dtype, std::move(shape), *storage, storage};
}

} // namespace benday
