// The .h5 format: the config in an attribute, and a list of weights for each outermost layer.

#include "Containers.h"
#include "Hdf5.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// A list that is too long for one attribute continues in NAME0, NAME1 and so on.
static std::vector<std::string> chunkedList(const Hdf5File &file, const std::string &group,
                                            const std::string &name) {
  if (auto whole = file.strings(group, name))
    return *whole;
  std::vector<std::string> list;
  for (int index = 0; auto chunk = file.strings(group, text(name, index)); ++index)
    llvm::append_range(list, *chunk);
  return list;
}

namespace {

/// The weights of a layer and its parts. The file lists the trainable ones, then the others.
struct WeightOrder {
  std::vector<Weight *> trainable, others, all;
};

/// Where a layer lies in two nested models, Keras lists its weights at the first place only.
struct Repeats {
  std::map<std::string, const Layer *> firstOfName;
  std::vector<std::pair<Layer *, const Layer *>> copies;
};

} // namespace

static WeightOrder orderWeights(Layer &layer, const Version &version, Repeats *repeats) {
  WeightOrder order;
  if (repeats && !layer.weights.empty()) {
    auto [first, isNew] = repeats->firstOfName.try_emplace(layer.className + layer.name, &layer);
    if (!isNew) {
      repeats->copies.emplace_back(&layer, first->second);
      return order;
    }
  }
  bool isKeras3 = version.major >= 3;
  for (Weight &weight : layer.weights) {
    bool isFixed = weight.isStatistic || (isKeras3 && !layer.isTrainable);
    (isFixed ? order.others : order.trainable).push_back(&weight);
    order.all.push_back(&weight);
  }
  for (Layer &part : layer.parts) {
    WeightOrder inner = orderWeights(part, version, repeats);
    llvm::append_range(order.trainable, inner.trainable);
    llvm::append_range(order.others, inner.others);
    llvm::append_range(order.all, inner.all);
  }
  if (layer.isTrainable || isKeras3)
    return order;
  llvm::append_range(order.trainable, order.others);
  return {{}, order.trainable, order.all};
}

static void loadListedWeights(Hdf5File &file, Layer &layer, const Version &version) {
  std::string group = "model_weights/" + layer.name;
  // Keras 1 stores the layers of a Sequential's inner models as if they were its own.
  if (version.major == 1 && !layer.parts.empty() &&
      chunkedList(file, group, "weight_names").empty()) {
    for (Layer &part : layer.parts)
      loadListedWeights(file, part, version);
    return;
  }
  std::vector<std::string> names = chunkedList(file, group, "weight_names");
  WeightOrder order = orderWeights(layer, version, nullptr);
  Repeats repeats;
  if (order.all.size() > names.size())
    order = orderWeights(layer, version, &repeats);
  if (order.all.size() != names.size())
    refuse("layer \"", layer.name, "\" (", layer.className, "): the file has ", names.size(),
           " weights for it, but its options call for ", order.all.size(),
           "; save the model again, without quantization");
  llvm::append_range(order.trainable, order.others);
  // Keras 3 sorts by each weight's own flag, unless the outermost layer is frozen.
  bool isUnsorted = version.major >= 3 && !layer.isTrainable;
  for (auto [weight, name] : llvm::zip(isUnsorted ? order.all : order.trainable, names))
    weight->array = file.floats(text(group, "/", name));
  for (auto [copy, original] : repeats.copies)
    copy->weights = original->weights;
}

StoredModel readHdf5Model(std::string_view bytes) {
  Hdf5File file(bytes);
  auto attribute = [&](const std::string &name) {
    for (const char *group : {"", "model_weights"})
      if (auto found = file.strings(group, name); found && !found->empty())
        return found->front();
    return std::string();
  };
  std::string config = attribute("model_config");
  if (config.empty() && (file.strings("", "layer_names") || file.strings("", "layer_names0") ||
                         file.has("vars") || file.has("layers")))
    refuse("the file holds weights alone, without the model; ",
           "write it with model.save, not model.save_weights");
  if (config.empty())
    refuse("the file is HDF5, but holds no Keras model; write it with model.save");

  StoredModel model{parseVersion(attribute("keras_version"), attribute("backend")),
                    std::make_shared<Json>(parseJson(config))};
  model.root = parseModel(*model.config, model.version);
  for (Layer &layer : model.root.parts)
    if (layer.faults.empty())
      loadListedWeights(file, layer, model.version);
  return model;
}

} // namespace benday::formats::keras
