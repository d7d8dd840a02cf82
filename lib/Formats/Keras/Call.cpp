#include "Call.h"

#include "../GraphWriter.h"
#include "Precision.h"
#include "Types.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// Models that call each other twice at each level unfold to any size.
constexpr std::int64_t kMaxCalls = 200'000;

Arguments Arguments::of(const Tensors &tensors) {
  Argument list;
  for (const Tensor &tensor : tensors)
    list.items.push_back({tensor});
  return {{list}};
}

Call::Call(Translation &translation, const Layer &layer, const Arguments &arguments, bool isFrozen)
    : Options(*layer.config, arguments.literalKeywords), translation(translation), layer(layer),
      arguments(arguments), isFrozen(isFrozen || !layer.isTrainable) {
  graph().beginLayer(layer.name);
}

const Argument *Call::argument(std::size_t position, std::initializer_list<const char *> keys) {
  if (position < arguments.positional.size()) {
    positionsRead.insert(position);
    const Argument &given = arguments.positional[position];
    return given.literal && given.literal->is_null() ? nullptr : &given;
  }
  for (const char *key : keys)
    if (auto found = arguments.keywords.find(key);
        found != arguments.keywords.end() && (has(key) || found->second.tensor))
      return &found->second;
  return nullptr;
}

static void collectTensors(GraphWriter &graph, const Argument &argument, Tensors &tensors) {
  if (argument.tensor)
    tensors.push_back(argument.tensor);
  else if (argument.literal && !argument.holdsTensor())
    tensors.push_back(argument.literal->is_null() ? Tensor()
                                                  : constantFromJson(graph, *argument.literal));
  else
    for (const Argument &item : argument.items)
      collectTensors(graph, item, tensors);
}

Tensors Call::tensors(std::size_t position, std::initializer_list<const char *> keys) {
  Tensors result;
  if (const Argument *given = argument(position, keys))
    collectTensors(graph(), *given, result);
  if (!std::ranges::all_of(result, &Tensor::graph))
    refuse("one of its inputs is None; build the model without optional inputs");
  if (!layer.isOperation() && !layer.isModel())
    for (Tensor &x : result)
      x = unrounded(translation, x);
  return result;
}

Tensor Call::optionalTensor(std::size_t position, std::initializer_list<const char *> keys) {
  Tensors all = tensors(position, keys);
  if (all.size() > 1)
    refuse("it is given ", all.size(), " tensors in place of one; save the model again");
  return all.empty() ? Tensor() : all.front();
}

Tensor Call::tensor(std::size_t position, std::initializer_list<const char *> keys) {
  Tensor result = optionalTensor(position, keys);
  if (!result)
    refuse("its input ", position, " is missing; save the model again");
  return result;
}

Tensors Call::inputs() {
  Tensors all = tensors(0, {"inputs", "sequences", "x", "xs"});
  if (all.empty())
    refuse("it has no input; save the model again");
  return all;
}

Tensor Call::rawInput() {
  Tensor x = tensor(0, {"inputs", "x"});
  return isFloat(x.dtype) ? cast(x, DType::Float32) : x;
}

Tensor Call::maskOf(const Tensor &x) {
  const Argument *given = argument(kByKeyword, {"mask"});
  while (given && !given->items.empty())
    given = &given->items.front();
  if (given && !given->tensor && !given->literal->is_null())
    refuseValue("mask");
  return given && given->tensor ? given->tensor : x.mask();
}

Tensor Call::maskOf(const Tensor &x, std::size_t index) {
  const Argument *given = argument(kByKeyword, {"mask"});
  if (!given || index >= given->items.size())
    return x.mask();
  const Argument &mask = given->items[index];
  if (!mask.tensor && !mask.literal->is_null())
    refuseValue("mask");
  return mask.tensor;
}

bool Call::isChannelsFirst() {
  std::string format = word("data_format", "channels_last");
  if (llvm::is_contained({"channels_first", "NCW", "NCHW", "NCDHW"}, format))
    return true;
  if (!llvm::is_contained({"channels_last", "NWC", "NHWC", "NDHWC"}, format))
    refuseValue("data_format");
  return false;
}

bool Call::hasWeight(const std::string &role) const {
  return std::ranges::count(layer.weights, role, &Weight::role) > 0;
}

Tensor Call::weight(const std::string &role, const Sizes &expected) {
  auto found = std::ranges::find(layer.weights, role, &Weight::role);
  if (found == layer.weights.end())
    refuse("the file has no ", role, " for it; save the model again");
  const Array &array = found->array;
  if (!std::ranges::equal(array.shape, expected, [](std::int64_t size, const Size &wanted) {
        return size > 0 && (wanted == kOpen || size == wanted);
      }))
    refuse("its ", role, " has the shape ", toString(array.shape), ", but its options and input ",
           "call for ", toString(expected), "; save the model again");

  // Layers of different models may agree in name and values, and still be trained apart.
  auto &written = translation.weights[text(layer.name, "/", role)];
  for (const auto &[other, tensor] : written)
    if (other.owner == array.owner)
      return tensor;
  std::string name =
      isFrozen || found->isStatistic ? graph().frozenWeight(array) : graph().weight(role, array);
  return written.emplace_back(array, Tensor{&graph(), name, array.dtype, array.shape}).second;
}

Tensor Call::weight(const std::string &role) {
  auto found = std::ranges::find(layer.weights, role, &Weight::role);
  return weight(role, Sizes(found == layer.weights.end() ? 0 : found->array.shape.size(), kOpen));
}

Tensor Call::activate(const Tensor &x, const std::string &key, const std::string &fallback) {
  if (key == "activation" && has(key) && !layer.activation.empty())
    return callPart(layer.activation.front(), Arguments::of({x})).front();
  return applyActivation(word(key, fallback), x, version());
}

Tensors Call::callPart(const Layer &part, const Arguments &partArguments) {
  // In Keras 3, freezing a model marks its layers, and each may be thawed again by itself.
  bool thaws = version().major >= 3 && layer.isModel() && &layer != translation.root;
  Tensors results = translate(translation, part, partArguments, isFrozen && !thaws);
  for (Tensor &result : results)
    result = layer.isModel() ? rounded(translation, part, result) : unrounded(translation, result);
  graph().beginLayer(layer.name);
  return results;
}

Call Call::openPart(const Layer &part) const {
  static const Arguments kNone;
  return {translation, part, kNone, isFrozen};
}

void Call::finish() {
  policyType(layer);
  if (flag("training", false) && !trainsByDefault)
    refuseValue("training", "call the layer without it");
  // Keras passes a mask to layers that have no use for it. Those that do have read it.
  ignore({"mask", "dtype"});
  refuseUnread(isForKerasAlone);
  for (std::size_t position = 0; position < arguments.positional.size(); ++position)
    if (!positionsRead.contains(position) && argument(position))
      refuse("its argument ", position, " is not supported by position; pass it by keyword");
}

Tensors translate(Translation &translation, const Layer &layer, const Arguments &arguments,
                  bool isFrozen) {
  if (++translation.callCount > kMaxCalls)
    refuse("the model calls more than ", kMaxCalls, " layers; split it");
  try {
    Call call(translation, layer, arguments, isFrozen);
    Tensors results = layer.kind->translate(call);
    if (Masks masks = layer.kind->masks; masks != Masks::SetByLayer) {
      bool passes =
          masks == Masks::Passed || (masks == Masks::PassedInKeras3 && call.version().major >= 3);
      Tensor mask = passes ? call.maskOf(call.rawInput()) : Tensor();
      for (Tensor &result : results)
        result = result.withMask(mask);
    }
    call.finish();
    return results;
  } catch (Error &error) {
    if (&layer != translation.root)
      error.prepend(text("layer \"", layer.name, "\" (", layer.className, ")"));
    throw;
  }
}

std::function<Weights(Options &)> weightsWithBias(const std::vector<std::string> &roles) {
  return [roles](Options &options) {
    Weights weights;
    for (const std::string &role : roles)
      weights.push_back({role});
    if (options.flag("use_bias", true))
      weights.push_back({"bias"});
    return weights;
  };
}

} // namespace benday::formats::keras
