#include "Values.h"

#include "benday/Object/Header.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Error.h"

namespace benday {

static std::optional<std::uint64_t> parseFloatBits(llvm::StringRef element, DType dtype) {
  using llvm::APFloat;
  APFloat value(APFloat::IEEEsingle());
  if (dtype != DType::Float32)
    value = APFloat(dtype == DType::Float16 ? APFloat::IEEEhalf() : APFloat::IEEEdouble());
  auto status = expectedToOptional(value.convertFromString(element, APFloat::rmNearestTiesToEven));
  if (!status || (*status & APFloat::opOverflow) != 0)
    return std::nullopt;
  return value.bitcastToAPInt().getZExtValue();
}

static std::optional<std::uint64_t> parseBits(llvm::StringRef element, const DTypeInfo &type) {
  if (type.kind == 'f')
    return parseFloatBits(element, type.dtype);
  if (type.kind == 'b' && element.equals_insensitive("true"))
    return 1;
  if (type.kind == 'b' && element.equals_insensitive("false"))
    return 0;
  unsigned bits = type.kind == 'b' ? 1 : type.bytes * 8;
  if (std::int64_t value = 0;
      type.kind == 'i' && llvm::to_integer(element, value, 10) && llvm::isIntN(bits, value))
    return value;
  if (std::uint64_t value = 0;
      type.kind != 'i' && llvm::to_integer(element, value, 10) && llvm::isUIntN(bits, value))
    return value;
  return std::nullopt;
}

Array parseValues(TensorInfo input, const std::vector<std::string> &elements) {
  const DTypeInfo &type = infoOf(input.dtype);
  if (!type.isInNumpy())
    refuse("--const ", input.name, ": values of type ", type.name,
           " cannot be given here; make the input an initializer");
  std::string bytes;
  for (const std::string &element : elements) {
    std::optional<std::uint64_t> bits = parseBits(llvm::StringRef(element).trim(), type);
    if (!bits)
      refuse("--const ", input.name, ": \"", element, "\" is not a value of type ", type.name);
    bytes.append(reinterpret_cast<const char *>(&*bits), type.bytes);
  }

  std::string wanted = describeType(input);
  if (auto open = std::ranges::find(input.shape, kOpen); open != input.shape.end()) {
    *open = 1;
    if (input.shape.isFixed() && !llvm::is_contained(input.shape, 0))
      *open = std::ssize(elements) / elementCount(input.shape.fixed());
  }
  if (!input.shape.isFixed() || elementCount(input.shape.fixed()) != std::ssize(elements))
    refuse("--const ", input.name, ": ", elements.size(), " values do not make a ", wanted,
           "; list every element, and give open axes with --shape");
  return Array::copyOf(input.dtype, input.shape.fixed(), bytes.data());
}

} // namespace benday
