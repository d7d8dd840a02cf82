// The floating-point tensors that a model holds, wherever its exporter put them.
#pragma once

#include "benday/Formats/ModelFile.h"

namespace onnx {
class NodeProto;
} // namespace onnx

namespace benday {

/// An initializer or the value of a Constant node, of any graph of the model.
struct StoredTensor {
  /// Its name in the graph. Where several graphs use one name, the later ones get "/2", "/3"...
  std::string name;
  std::string nameInGraph;
  Shape shape;
  /// Null for a Constant that lists its numbers in an attribute.
  const onnx::TensorProto *tensor = nullptr;
  /// Null for an initializer.
  const onnx::NodeProto *node = nullptr;
  bool isInMainGraph = false;
  bool isMainInitializer = false;

  const void *holder() const { return node ? static_cast<const void *>(node) : tensor; }
  Array read(const ModelFile &file) const;
};

/// The main graph's initializers come first, in their order.
std::vector<StoredTensor> storedTensorsOf(const onnx::ModelProto &model);

/// Gives the stored tensors of these names new data.
void replaceStoredTensors(onnx::ModelProto &model, const std::map<std::string, Array> &arrays);

} // namespace benday
