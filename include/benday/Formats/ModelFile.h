#pragma once

#include "benday/Support/Array.h"

#include <functional>
#include <map>
#include <set>

namespace onnx {
class ModelProto;
class TensorProto;
} // namespace onnx

namespace benday {

namespace formats {
class UnshapedModel;
struct TranslatedModel;
} // namespace formats

/// A network as an ONNX model, whichever format it came in. Copies share the model.
class ModelFile {
public:
  /// Refuses a file that is missing, empty or damaged. The extension tells the format, in any
  /// letter case; a `.onnxtxt` file holds ONNX's text syntax. `signature` chooses among those of a
  /// TFLite file.
  static ModelFile read(const std::string &path, const std::string &signature = "");
  /// `label` stands for the file's name in messages.
  static ModelFile parse(std::string_view bytes, std::string label = "model");

  /// All of a model, with nothing left in other files. It has either `onnx` or `layers`.
  struct Contents {
    std::string onnx;
    /// Of a model that awaits shapes, in its own `format`.
    std::string layers;
    std::string weights;
    /// The SHA-256 of the file that `onnx` was translated from.
    std::string sourceDigest;
    /// Pickles that do not name a format hold this one.
    std::string format = "ncnn";
  };
  Contents contents() const;
  static ModelFile restore(const Contents &contents, const std::string &label);
  /// A hash of all of the model, external data included, for which no copy of it is made.
  std::string digest() const;
  /// The files besides its own that the model reads: external data, or an ncnn model's weights.
  std::set<std::string> dataFiles() const;

  /// Whether the model has no nodes yet, only inputs, outputs and weights. So it is with an ncnn
  /// file, whose layers mean different things for different shapes.
  bool awaitsShapes() const { return unshaped != nullptr; }
  /// The model with its nodes, for inputs of these shapes or else of those that the file suggests.
  ModelFile withShapes(const std::map<std::string, Sizes> &shapes) const;

  /// Whether its format is one of streams, so that all its state is carried without being asked.
  bool isAlwaysCarried() const;

  const std::string &label() const { return fileLabel; }
  /// The model, with its local functions inlined.
  const onnx::ModelProto &proto() const { return *model; }

  /// The graph's inputs, less those that have an initializer. Open axes are `kOpen`; an input
  /// whose rank is unknown too is listed by `lacksRank`.
  std::vector<TensorInfo> inputs() const;
  bool lacksRank(const std::string &input) const;
  /// Whether an input is a sequence, or may be left without a value. `inputs` then has the element
  /// type of its tensors, and it lacks a rank.
  bool isSequence(const std::string &input) const;
  bool isOptional(const std::string &input) const;
  /// The name that the file gives to each axis of an input, such as "batch", or else "".
  std::vector<std::string> axisNames(const std::string &input) const;
  /// The outputs as the file declares them, which is only a hint of their shapes.
  std::vector<TensorInfo> outputs() const;

  /// Every tensor of the main graph.
  std::set<std::string> tensorNames() const;
  /// Whether a node has that output, in any graph.
  bool computes(const std::string &tensor) const;

  /// The data of a tensor of this model, without a copy where it is stored as raw bytes.
  Array arrayOf(const onnx::TensorProto &tensor) const;

  /// A copy that `edit` has changed. It sees the model as the user gave it, with its functions.
  ModelFile edited(const std::function<void(onnx::ModelProto &)> &edit) const;
  /// The model as the user gave it, with new data for the named initializers and stored
  /// tensors. External data is taken in, so that the result may be written anywhere.
  onnx::ModelProto selfContained(const std::map<std::string, Array> &initializers = {}) const;
  /// The same as bytes.
  std::string serialize(const std::map<std::string, Array> &initializers = {}) const;

  /// What the model holds, which can be told even where it cannot be compiled.
  struct Census {
    std::int64_t opset = 0;
    /// How many nodes use each operator, subgraphs included.
    std::map<std::string, std::int64_t> operators;
    std::int64_t weightTensors = 0;
    std::int64_t weightElements = 0;
  };
  Census census() const;

private:
  ModelFile(const std::shared_ptr<onnx::ModelProto> &given, std::string label);
  ModelFile(formats::TranslatedModel translated, std::string label);
  ModelFile(std::shared_ptr<const formats::UnshapedModel> layers, std::string label);

  std::string fileLabel;
  std::string sourceDigest;
  /// External data is looked for beside it. Empty for a model that came as bytes.
  std::string absolutePath;
  std::shared_ptr<const onnx::ModelProto> original;
  std::shared_ptr<const onnx::ModelProto> model;
  /// Of a model that came in another format: the data of its external tensors.
  std::shared_ptr<const std::map<std::string, Array>> weights;
  std::shared_ptr<const formats::UnshapedModel> unshaped;
};

} // namespace benday
