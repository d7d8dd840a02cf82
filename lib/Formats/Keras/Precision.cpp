#include "Precision.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringRef.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

DType policyType(const Layer &layer) {
  Options options(*layer.config);
  const Json *policy = options.find("dtype");
  if (!policy || layer.className == "InputLayer" || layer.isOperation())
    return DType::Float32;
  std::string name = policy->is_object() ? Options(policy->at("config")).word("name", "quantized")
                                         : options.word("dtype");
  llvm::StringRef type = name;
  type.consume_front("mixed_");
  if (type == "float16" || type == "bfloat16")
    return type == "float16" ? DType::Float16 : DType::BFloat16;
  // Integer types are those of a layer's input, which old versions list under the same key.
  bool isInteger = (type.starts_with("int") || type.starts_with("uint")) && !type.contains('_');
  if (type != "float32" && type != "bool" && !isInteger)
    refuse("it computes in ", name, ", and only float32, float16 and bfloat16 are supported; ",
           "build the model in one of those, load the weights and save it");
  return DType::Float32;
}

Tensor rounded(Translation &translation, const Layer &layer, const Tensor &x) {
  if (layer.isModel() || x.dtype != DType::Float32 || policyType(layer) == DType::Float32)
    return x;
  Tensor narrow = cast(x, policyType(layer));
  translation.unroundedNames[narrow.stored] = x.stored;
  return narrow;
}

Tensor unrounded(const Translation &translation, Tensor x) {
  if (auto found = translation.unroundedNames.find(x.stored);
      found != translation.unroundedNames.end()) {
    x.stored = found->second;
    x.dtype = DType::Float32;
  }
  return x;
}

} // namespace benday::formats::keras
