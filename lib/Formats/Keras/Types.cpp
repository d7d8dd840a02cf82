#include "Types.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

DType dtypeNamed(const std::string &name) {
  auto info = std::ranges::find(allDTypes(), name, &DTypeInfo::name);
  if (info == allDTypes().end())
    refuse("the type ", name, " is not supported; use float32 or an integer type");
  return info->dtype;
}

Tensor constantFromJson(GraphWriter &graph, const Json &value) {
  Tensor result = constant(graph, arrayFromJson(value));
  if (!value.is_object()) {
    result.literal = &value;
    return result;
  }
  // NumPy's 64 bits are its default rather than a choice, and Keras takes them for 32.
  std::string stated = Options(value.at("config")).word("dtype", "float32");
  return stated == "int64"
             ? result
             : cast(result, stated == "float64" ? DType::Float32 : dtypeNamed(stated));
}

/// Bools, then integers, then floats.
static int breadthOf(DType dtype) { return isFloat(dtype) ? 2 : dtype != DType::Bool; }

static DType jointType(DType a, DType b) {
  if (a == b || breadthOf(a) != breadthOf(b))
    return std::ranges::max(a, b, {}, breadthOf);
  const DTypeInfo *first = &infoOf(a), *second = &infoOf(b);
  if (first->kind == second->kind && first->bits == second->bits)
    return DType::Float32;
  if (first->kind == second->kind)
    return first->bits > second->bits ? a : b;
  if (first->kind == 'u')
    std::swap(first, second);
  int bits = std::max(first->bits, 2 * second->bits);
  return bits > 64 ? DType::Float32 : dtypeNamed(text("int", bits));
}

DType jointType(const Tensors &tensors) {
  DType ofTensors = DType::Bool, ofLiterals = DType::Bool;
  for (const Tensor &x : tensors) {
    DType &joint = x.literal ? ofLiterals : ofTensors;
    joint = jointType(joint, x.dtype);
  }
  return std::ranges::max(ofTensors, ofLiterals, {}, breadthOf);
}

Tensors castAll(Tensors tensors, DType dtype) {
  for (Tensor &x : tensors) {
    if (x.literal && infoOf(dtype).bits == 64)
      x = constant(*x.graph, arrayFromJson(*x.literal, /*isWide=*/true));
    x = cast(x, dtype);
    x.literal = nullptr;
  }
  return tensors;
}

Tensors workingCopies(const Tensors &tensors, DType dtype) {
  if (isFloat(dtype))
    return castAll(castAll(tensors, dtype), widened(dtype));
  return castAll(tensors, infoOf(dtype).bytes < 4 ? DType::Int32 : dtype);
}

} // namespace benday::formats::keras
