#pragma once

#include "benday/Support/Array.h"

#include <map>

namespace onnx {
class ModelProto;
class TensorProto;
} // namespace onnx

namespace benday {

/// A network as an ONNX model, whichever format it came in. Copies share the model.
class ModelFile {
public:
  /// Refuses a file that is missing, empty or damaged.
  static ModelFile read(const std::string &path);
  /// `label` stands for the file's name in messages.
  static ModelFile parse(std::string_view bytes, std::string label = "model");

  const std::string &label() const { return fileLabel; }
  const onnx::ModelProto &proto() const { return *model; }

  /// The graph's inputs, less those that have an initializer. Open axes are `kOpen`; an input
  /// whose rank is unknown too is listed by `lacksRank`.
  std::vector<TensorInfo> inputs() const;
  bool lacksRank(const std::string &input) const;
  /// The outputs as the file declares them, which is only a hint of their shapes.
  std::vector<TensorInfo> outputs() const;

  /// The data of a tensor of this model, without a copy where it is stored as raw bytes.
  Array arrayOf(const onnx::TensorProto &tensor) const;

  /// The model's bytes, with new data for the named initializers.
  std::string serialize(const std::map<std::string, Array> &initializers = {}) const;

private:
  std::string fileLabel;
  std::shared_ptr<const onnx::ModelProto> model;
};

} // namespace benday
