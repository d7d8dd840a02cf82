#include "Operations.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

Tensors leadingOperands(Call &call) {
  Tensors all = call.tensors(0, {"x", "x1", "xs", "inputs", "condition"});
  for (std::size_t index = 0; index <= all.size() && call.has("constants"); ++index)
    if (const Json &constants = *call.find("constants"); constants.contains(text(index)))
      all.insert(all.begin() + static_cast<std::ptrdiff_t>(index),
                 constantFromJson(call.graph(), constants[text(index)]));
  if (all.empty())
    refuse("it has no input; save the model again");
  return all;
}

Tensors operands(Call &call, std::initializer_list<Keys> others) {
  Tensors all = leadingOperands(call);
  std::size_t position = 0;
  if (!call.has("node_def"))
    for (Keys keys : others)
      all.push_back(call.tensor(++position, keys));
  if (all.size() != 1 + others.size())
    refuse("it takes ", 1 + others.size(), " operands, not ", all.size(), "; save the model again");
  return all;
}

void addOperation(LayerTable &layers, const std::string &name, const Operation &operation,
                  Masks masks) {
  layers.add("ops." + name, masks, [operation](Call &call) {
    call.ignore({"function", "node_def"});
    return operation(call);
  });
}

void addOperations(LayerTable &layers) {
  addArithmeticOperations(layers);
  addShapingOperations(layers);
}

} // namespace benday::formats::keras
