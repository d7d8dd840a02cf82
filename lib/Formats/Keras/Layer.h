// A Keras model as a tree of layers, and the table of the kinds of layer.
#pragma once

#include "Options.h"

#include <functional>
#include <map>

namespace benday::formats::keras {

/// The Keras that wrote a file. A few layers compute something else in each.
struct Version {
  int major = 0;
  int minor = 0;
  /// Up to 2.3, Keras was a package apart from TensorFlow's own.
  bool isStandalone = false;
  bool isTheano = false;

  bool isAtLeast(int wantedMajor, int wantedMinor) const {
    return std::pair(major, minor) >= std::pair(wantedMajor, wantedMinor);
  }
};

struct Weight {
  /// Its name within the layer, such as "kernel".
  std::string role;
  /// Where a .keras file has it, below the layer's own group.
  std::string group;
  /// Gathered from data rather than trained.
  bool isStatistic = false;
  /// Whether only Keras's training reads it. A .keras file's copy is then left alone.
  bool isUnused = false;
  Array array;
};

using Weights = std::vector<Weight>;

class Call;

/// What becomes of the mask of a layer's first input.
enum class Masks : std::uint8_t { Dropped, Passed, PassedInKeras3, SetByLayer };

struct LayerKind {
  std::function<Tensors(Call &)> translate;
  Masks masks = Masks::Dropped;
  /// Its weights without their data, in the order of the file.
  std::function<Weights(Options &)> listWeights;
};

/// By class name. The tensor operations of `keras.ops` are "ops.NAME".
class LayerTable {
public:
  template <typename Translate>
  void add(const std::string &className, Masks masks, const Translate &translate,
           std::function<Weights(Options &)> listWeights = {}) {
    kinds[className] = {[translate](Call &call) { return Tensors{translate(call)}; }, masks,
                        std::move(listWeights)};
  }
  /// Null for a class that benday lacks.
  static const LayerKind *find(const std::string &className);

private:
  std::map<std::string, LayerKind> kinds;
};

void addActivationLayers(LayerTable &layers);
void addAttentionLayers(LayerTable &layers);
void addContrastLayers(LayerTable &layers);
void addCoreLayers(LayerTable &layers);
void addEncodingLayers(LayerTable &layers);
void addImageLayers(LayerTable &layers);
void addMergingLayers(LayerTable &layers);
void addModels(LayerTable &layers);
void addNormalizationLayers(LayerTable &layers);
void addOperations(LayerTable &layers);
void addRecurrentLayers(LayerTable &layers);
void addShapingLayers(LayerTable &layers);
void addSpectrogramLayers(LayerTable &layers);
void addWindowLayers(LayerTable &layers);

struct Layer {
  /// Its key in the `LayerTable`.
  std::string className;
  std::string name;
  const LayerKind *kind = nullptr;
  /// The options, spelt as in Keras 2 or 3.
  const Json *config = nullptr;
  /// Its calls in a functional model. Null elsewhere.
  const Json *inboundNodes = nullptr;
  bool isTrainable = true;
  /// Whether a Bidirectional turns its output round.
  bool isBackwardHalf = false;
  /// Where a .keras file has it, below its parent. Empty for a model's layers, which are counted.
  std::string group;
  /// The layers of a model, or what a wrapper wraps.
  std::vector<Layer> parts;
  /// An activation that is given as a layer, if there is one.
  std::vector<Layer> activation;
  Weights weights;
  /// The lines that a .keras file has for a lookup layer.
  std::string vocabulary;
  /// Why it, or layers within it, cannot be read.
  std::vector<std::string> faults;

  bool isModel() const {
    return className == "Sequential" || className == "Functional" || className == "Pipeline";
  }
  bool isOperation() const { return className.starts_with("ops."); }
};

/// Reads the config of a model, and changes it to the spelling that the layers expect. The result
/// points into it. Layers that benday lacks get `faults`.
Layer parseModel(Json &model, const Version &version);

/// Rewrites the class and options of a Keras 1 layer as those of Keras 2.
void upgradeKeras1Layer(std::string &className, Json &config);

/// Rewrites a TFOpLambda or a TensorFlowOpLayer as the operation of Keras 3 that it stands for.
void upgradeTensorFlowLayer(std::string &className, Json &config);

bool isBuiltInActivation(const std::string &name);

} // namespace benday::formats::keras
