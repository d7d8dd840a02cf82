#include "Layer.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringRef.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

const LayerKind *LayerTable::find(const std::string &className) {
  static const LayerTable table = [] {
    LayerTable layers;
    for (auto add : {addActivationLayers, addAttentionLayers, addContrastLayers, addCoreLayers,
                     addEncodingLayers, addImageLayers, addMergingLayers, addModels,
                     addNormalizationLayers, addOperations, addRecurrentLayers, addShapingLayers,
                     addSpectrogramLayers, addWindowLayers})
      add(layers);
    return layers;
  }();
  auto found = table.kinds.find(className);
  return found == table.kinds.end() ? nullptr : &found->second;
}

static std::string moduleOf(const Json &object) { return Options(object).word("module", ""); }

/// A user's class or function may have the name of a built-in one.
static bool isFromKeras(const Json &object) {
  std::string module = moduleOf(object);
  llvm::StringRef package = llvm::StringRef(module).split('.').first;
  return package.empty() || package == "keras" || package == "tf_keras";
}

/// Keras names the module "builtins" for every function but its own. There, only a name that no
/// user would choose shows a function to be TensorFlow's.
static bool isFromTensorFlow(const Json &function) {
  std::string module = moduleOf(function);
  const Json &name = function.at("config");
  return module.starts_with("tensorflow.") ||
         (module == "builtins" && (name == "log_softmax_v2" || name == "softmax_v2"));
}

static std::string canonicalClass(const std::string &className) {
  static const std::map<std::string, std::string> kAliases = {
      {"Model", "Functional"},
      {"BatchNormalizationV1", "BatchNormalization"},
      {"BatchNormalizationV2", "BatchNormalization"},
      {"GroupQueryAttention", "GroupedQueryAttention"},
      {"SyncBatchNormalization", "BatchNormalization"},
      {"SlicingOpLambda", "ops.GetItem"}};
  auto alias = kAliases.find(className);
  return alias == kAliases.end() ? className : alias->second;
}

namespace {

class LayerParser {
public:
  LayerParser(const Json &root, const Version &version) : root(root), version(version) {}

  /// `name` is for a layer that goes by its parent's name, or has none of its own.
  Layer parse(Json &entry, const std::string &name = "") {
    Layer layer{.className = canonicalClass(entry.at("class_name"))};
    Json &config = entry.at("config");
    if (layer.className == "Sequential" && config.is_array())
      config = Json::object({{"layers", std::move(config)}});
    if (!config.is_object())
      config = Json::object();
    layer.config = &config;
    layer.name = name.empty() ? entry.value("name", Options(config).word("name", "model")) : name;
    if (entry.contains("inbound_nodes"))
      layer.inboundNodes = &entry["inbound_nodes"];
    auto earlier = std::ssize(faults);
    try {
      identify(layer, entry, config);
      parseParts(layer, config);
      parseActivations(layer, config);
      Options options(config);
      layer.isTrainable = options.flag("trainable", true);
      if (layer.kind->listWeights)
        layer.weights = layer.kind->listWeights(options);
    } catch (const Error &error) {
      faults.push_back(text("layer \"", layer.name, "\" (", layer.className, "): ", error.what()));
      if (&entry == &root)
        refuse(faults.back());
    }
    layer.faults.assign(faults.begin() + earlier, faults.end());
    return layer;
  }

private:
  void identify(Layer &layer, const Json &entry, Json &config) const {
    std::string &className = layer.className;
    if (className == "Lambda")
      refuse("it holds Python code, which is never run; use built-in layers in its place");
    if (version.major == 1)
      upgradeKeras1Layer(className, config);
    if (className == "TFOpLambda" || className == "TensorFlowOpLayer")
      upgradeTensorFlowLayer(className, config);
    // An .h5 file names no module, but there only layers say whether they are trainable.
    bool isOperation = entry.contains("module")
                           ? llvm::StringRef(moduleOf(entry)).contains(".ops") ||
                                 moduleOf(entry) == "keras.src.activations.activations"
                           : version.major >= 3 && !config.contains("trainable") &&
                                 LayerTable::find("ops." + className);
    if (isOperation)
      className = "ops." + className;
    layer.kind = isFromKeras(entry) ? LayerTable::find(className) : nullptr;
    if (!layer.kind)
      refuse("it is a custom layer, or a built-in one that is not supported; ",
             "use the layers that benday reads in its place");
  }

  void addPart(Layer &layer, Json &entry, const std::string &group, const std::string &name = "") {
    layer.parts.push_back(parse(entry, name));
    layer.parts.back().group = group;
  }

  void parseParts(Layer &layer, Json &config) {
    // In Keras 1, a Merge that starts a Sequential holds its branches.
    if (layer.isModel() || (version.major == 1 && config.contains("layers")))
      for (Json &entry : config.at("layers"))
        addPart(layer, entry, "");
    else if (layer.className == "TimeDistributed" || layer.className == "SpectralNormalization")
      addPart(layer, config.at("layer"), "layer");
    else if (layer.className == "Bidirectional")
      parseHalves(layer, config);
    else if (layer.className == "RNN")
      parseCells(layer, config.at("cell"));
  }

  void parseHalves(Layer &layer, Json &config) {
    Json &forward = config.at("layer");
    // Each level of such wrappers would double the config.
    if (forward.at("config").contains("layer"))
      refuse("it wraps no recurrent layer; save the model again");
    Json &backward = config["backward_layer"];
    if (backward.is_null()) {
      backward = forward;
      backward["config"]["go_backwards"] = !Options(forward["config"]).flag("go_backwards", false);
    }
    for (Json *half : {&forward.at("config"), &backward.at("config")})
      if (!version.isStandalone)
        (*half)["zero_output_for_mask"] = Options(*half).flag("return_sequences", false);
    addPart(layer, forward, "forward_layer", layer.name + "/forward");
    addPart(layer, backward, "backward_layer", layer.name + "/backward");
    layer.parts.back().isBackwardHalf = true;
  }

  void parseCells(Layer &layer, Json &cell) {
    if (cell.at("class_name") != "StackedRNNCells")
      return addPart(layer, cell, "cell", layer.name);
    for (Json &entry : cell.at("config").at("cells"))
      addPart(layer, entry, "", text(layer.name, "/", layer.parts.size()));
  }

  void parseActivations(Layer &layer, Json &config) {
    for (std::string key : {"activation", "recurrent_activation"}) {
      if (!Options(config).has(key))
        continue;
      Json &value = config[key];
      if (value.is_object() && value.at("class_name") == "function" &&
          (isFromKeras(value) || isFromTensorFlow(value)))
        value = Json(value.at("config"));
      if (value.is_string() && isBuiltInActivation(value))
        continue;
      if (key != "activation" || !value.is_object() || value.at("class_name") == "function" ||
          value.at("class_name") == "__lambda__")
        refuse("its ", key, " ", value.is_string() ? value.dump() + " " : "",
               "is the user's own code, which is never run; use a built-in activation");
      layer.activation.push_back(parse(value, layer.name));
      if (!layer.activation.back().weights.empty())
        refuse("its activation has weights; make that a layer of its own");
    }
  }

  const Json &root;
  const Version &version;
  std::vector<std::string> faults;
};

} // namespace

Layer parseModel(Json &model, const Version &version) {
  Layer layer = LayerParser(model, version).parse(model);
  if (!layer.isModel())
    refuse("the file holds a ", layer.className, " layer, not a model; ",
           "save a Sequential or functional model");
  return layer;
}

} // namespace benday::formats::keras
