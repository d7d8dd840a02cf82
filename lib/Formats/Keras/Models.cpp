// The layers that hold other layers, and the inputs and outputs of a model.

#include "Models.h"

#include "Composites.h"
#include "Functional.h"
#include "Types.h"
#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

static std::optional<TensorInfo> inputDeclaredBy(const Layer &layer, const std::string &shapeKey) {
  Options options(*layer.config);
  if (!options.has(shapeKey))
    return std::nullopt;
  Sizes shape = options.integers(shapeKey);
  auto isWrong = [](const Size &size) { return size.fixed() < 1 && size != -1; };
  if (shape.empty() || std::ranges::any_of(shape, isWrong))
    options.refuseValue(shapeKey, "save the model again");
  std::ranges::replace(shape, Size(-1), kOpen);
  const Json *type = options.find(options.has("input_dtype") ? "input_dtype" : "dtype");
  return TensorInfo{layer.className == "InputLayer" ? layer.name : layer.name + "_input",
                    type && type->is_string() ? dtypeNamed(*type) : DType::Float32, shape};
}

/// Whether it is a Merge of Keras 1 with a model for each of its inputs.
static bool holdsBranches(const Layer &layer) {
  return !layer.isModel() && layer.config->contains("layers");
}

static std::vector<TensorInfo> findInputs(const Layer &layer) {
  for (const char *key : {"batch_shape", "batch_input_shape"})
    if (auto input = inputDeclaredBy(layer, key))
      return {*input};
  std::vector<TensorInfo> inputs;
  auto addInputsOf = [&](const Layer &part) {
    std::ranges::copy(findInputs(part), std::back_inserter(inputs));
  };
  if (layer.className == "Functional") {
    for (const Reference &reference : referencesIn(layer.config->at("input_layers")))
      if (auto part = std::ranges::find(layer.parts, reference.layer, &Layer::name);
          part != layer.parts.end())
        addInputsOf(*part);
  } else if (holdsBranches(layer)) {
    std::ranges::for_each(layer.parts, addInputsOf);
  } else if (layer.className == "Sequential" && !layer.parts.empty()) {
    addInputsOf(layer.parts.front());
    if (auto built = inputDeclaredBy(layer, "build_input_shape"); built && inputs.empty())
      inputs.push_back({layer.parts.front().name + "_input", DType::Float32, built->shape});
  }
  return inputs;
}

std::vector<TensorInfo> declaredInputs(const Layer &model) {
  std::vector<TensorInfo> inputs = findInputs(model);
  // A layer that cannot be read may have declared it.
  if (inputs.empty() && !model.faults.empty())
    refuse(model.faults.front());
  if (inputs.empty())
    refuse("the model does not tell the shape of its input; start it with keras.Input");
  return inputs;
}

std::vector<std::string> outputLayers(const Layer &model) {
  if (model.className == "Sequential")
    return {model.parts.empty() ? model.name : model.parts.back().name};
  std::vector<std::string> names;
  for (const Reference &reference : referencesIn(model.config->at("output_layers")))
    names.push_back(reference.layer);
  return names;
}

static Tensors runBranches(Call &call, const Layer &merge, Tensors inputs) {
  Tensors results;
  for (const Layer &branch : merge.parts) {
    auto end = inputs.begin() + std::min(declaredInputs(branch).size(), inputs.size());
    results.push_back(call.callPart(branch, Arguments::of({inputs.begin(), end})).front());
    inputs.erase(inputs.begin(), end);
  }
  return results;
}

static Tensors translateSequential(Call &call) {
  call.ignore({"layers", "build_input_shape"});
  Tensors tensors = call.inputs();
  tensors.front() = tensors.front().withMask(call.maskOf(tensors.front()));
  for (const Layer &layer : call.layer.parts)
    tensors = resultsOfMember(call, layer, tensors, [&] {
      return call.callPart(
          layer, Arguments::of(holdsBranches(layer) ? runBranches(call, layer, tensors) : tensors));
    });
  return tensors;
}

static Tensor inputLayer(Call &call) {
  call.ignore({"batch_shape", "optional"});
  for (const char *key : {"sparse", "ragged"})
    if (call.flag(key, false))
      call.refuseValue(key, "declare a dense input");
  Tensor x = call.tensor(0);
  // Keras 3 converts what a nested model is given. Before that, only its layers did.
  return call.version().major >= 3 ? cast(x, dtypeNamed(call.word("dtype", "float32"))) : x;
}

static Tensors timeDistributed(Call &call) {
  call.ignore({"layer"});
  const Layer &inner = call.layer.parts.front();
  Tensors inputs = call.inputs();
  Tensor first = inputs.front();
  Tensor mask = call.maskOf(first);
  inputs.front() = first.withMask(mask);
  // A Dense acts on the last axis anyway.
  if (inner.className == "Dense" && first.rank() > 2)
    return call.callPart(inner, Arguments::of(inputs));

  for (Tensor &x : inputs) {
    x = foldLeadingAxes(x).withMask(x.mask().rank() > 2 ? foldLeadingAxes(x.mask()) : Tensor());
  }
  Tensors results = call.callPart(inner, Arguments::of(inputs));
  for (Tensor &y : results) {
    Tensor kept = mask;
    if (call.version().major < 3 && y.mask())
      kept = unfoldLeadingAxes(y.mask(), first);
    else if (call.version().major < 3 && mask && mask.rank() > 2)
      kept = reduce("ReduceMax", mask, axisRange(2, mask.rank()), false);
    y = unfoldLeadingAxes(y, first).withMask(kept);
  }
  return results;
}

/// Training has normalized the weights of the layer within.
static Tensors spectralNormalization(Call &call) {
  call.ignore({"layer", "power_iterations"});
  return call.callPart(call.layer.parts.front(), Arguments::of(call.inputs()));
}

void addModels(LayerTable &layers) {
  layers.add("InputLayer", Masks::SetByLayer, inputLayer);
  layers.add("Sequential", Masks::SetByLayer, translateSequential);
  layers.add("Functional", Masks::SetByLayer, translateFunctional);
  layers.add("Pipeline", Masks::SetByLayer, [](Call &call) {
    call.trainsByDefault = true;
    return translateSequential(call);
  });
  layers.add("SpectralNormalization", Masks::Dropped, spectralNormalization, [](Options &) {
    return Weights{{.role = "vector_u", .isStatistic = true, .isUnused = true}};
  });
  layers.add("TimeDistributed", Masks::SetByLayer, timeDistributed);
}

} // namespace benday::formats::keras
