#include "Operations.h"

#include "Composites.h"
#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

DType typeOption(Call &call, DType fallback, const char *key) {
  return call.has(key) ? dtypeNamed(call.word(key)) : fallback;
}

DType totalType(Call &call, DType dtype) {
  return !isTensorFlow(call) && !isFloat(dtype) && infoOf(dtype).bytes < 4 ? DType::Int32 : dtype;
}

Tensors leadingOperands(Call &call) {
  Tensors all = call.tensors(0, {"x", "x1", "xs", "inputs", "condition", "images", "query"});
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

std::pair<Tensor, std::int64_t> withAxis(Call &call, const Tensor &x,
                                         std::optional<std::int64_t> axisInTensorFlow) {
  if (call.has("axis") || (isTensorFlow(call) && axisInTensorFlow))
    return {x, x.axis(call.integer("axis", axisInTensorFlow))};
  return {reshape(x, 0, {-1}), 0};
}

SizeList SizeList::of(Call &call, const Tensors &parts) {
  if (parts.empty())
    return of(call.graph(), {});
  Tensors vectors;
  Sizes known;
  for (const Tensor &part : parts) {
    requireRank(part, 0, 1);
    std::int64_t count = part.rank() == 0 ? 1 : fixedSize(part, 0);
    if (count > kMostAxes)
      refuse("it is given ", count, " sizes, which no tensor has; check the shapes of the inputs");
    auto found = call.translation.knownSizes.find(part.stored);
    Sizes own = found == call.translation.knownSizes.end() ? Sizes(count, kOpen) : found->second;
    if (part.literal)
      own = Options(Json{{"sizes", *part.literal}}).integers("sizes");
    known.insert(known.end(), own.begin(), own.end());
    vectors.push_back(unsqueeze(cast(part, DType::Int64), axisRange(part.rank(), 1)));
  }
  return {concat(vectors, 0), known};
}

std::pair<Tensor, SizeList> operandAndSizes(Call &call, const char *key) {
  if (call.has("node_def")) {
    Tensors both = twoOperands(call);
    return {both[0], SizeList::of(call, {both[1]})};
  }
  Tensor x = operand(call);
  const Argument *given = call.argument(Call::kByKeyword, {key});
  if (given && given->holdsTensor())
    return {x, SizeList::of(call, call.tensors(Call::kByKeyword, {key}))};
  return {x, SizeList::of(call.graph(), call.integers(key))};
}

static void addEntry(LayerTable &layers, const std::string &name, const auto &operation,
                     Masks masks) {
  layers.add("ops." + name, masks, [operation](Call &call) {
    call.ignore({"function", "node_def", "constants"});
    return operation(call);
  });
}

void addOperation(LayerTable &layers, const std::string &name, const Operation &operation,
                  Masks masks) {
  addEntry(layers, name, operation, masks);
}

void addListOperation(LayerTable &layers, const std::string &name,
                      const std::function<Tensors(Call &)> &operation) {
  addEntry(layers, name, operation, Masks::Dropped);
}

void addOperations(LayerTable &layers) {
  addArithmeticOperations(layers);
  addIndexingOperations(layers);
  addNetworkOperations(layers);
  addProductOperations(layers);
  addReducingOperations(layers);
  addShapingOperations(layers);
  addSignalOperations(layers);
}

} // namespace benday::formats::keras
