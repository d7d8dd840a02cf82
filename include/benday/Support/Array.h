// Tensors as the host sees them: element types, shapes and bytes.
#pragma once

#include "benday/Support/Size.h"

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <variant>

namespace benday {

/// Numbered as in ONNX's TensorProto.DataType.
enum class DType : std::uint8_t {
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;  ///< NumPy's, or else that of ml_dtypes.
  std::string_view cName; ///< As a generated header spells it.
  char kind;              ///< 'f', 'i', 'u' or 'b'.
  int bytes;
  /// An element of fewer than 8 still has a byte to itself, and lies at the low end of it.
  int bits = 8 * bytes;

  bool isInNumpy() const { return dtype < DType::BFloat16; }
};

std::span<const DTypeInfo> allDTypes();
const DTypeInfo &infoOf(DType dtype);
/// Refuses the ONNX element types that benday lacks.
DType dtypeFromOnnx(std::int64_t code);
/// The type in which sums of `dtype` are kept: float32 for a narrower float, otherwise itself.
DType widened(DType dtype);

/// Refuses a count that overflows.
std::int64_t elementCount(std::span<const std::int64_t> shape);

struct TensorInfo {
  std::string name;
  DType dtype = DType::Float32;
  Sizes shape;

  bool operator==(const TensorInfo &) const = default;
  /// At the bounds of its symbols.
  std::int64_t mostBytes() const { return elementCount(shape.most()) * infoOf(dtype).bytes; }
};

/// Dense row-major data, which need not be aligned. Copies share it.
struct Array {
  DType dtype = DType::Float32;
  Shape shape;
  std::span<const std::byte> bytes;
  /// Keeps `bytes` alive. Null where the data is borrowed.
  std::shared_ptr<const void> owner;

  static Array copyOf(DType dtype, Shape shape, const void *data);
};

/// What an input or output can be: a tensor, a sequence of them, or an optional without a value.
using Datum = std::variant<Array, std::vector<Array>, std::monostate>;

} // namespace benday
