#include "benday/Formats/StoredTensors.h"

#include "GraphWalk.h"
#include "TensorData.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/StringSet.h"

namespace benday {

using namespace formats;

static bool holdsFloats(const onnx::TensorProto &tensor) {
  const DTypeInfo *info = findDType(tensor.data_type());
  return info && info->kind == 'f';
}

static std::optional<StoredTensor> floatsOfConstant(const onnx::NodeProto &node) {
  if (node.op_type() != "Constant" || node.output_size() != 1 || node.attribute().empty())
    return std::nullopt;
  const onnx::AttributeProto &value = node.attribute(0);
  StoredTensor stored{.nameInGraph = node.output(0), .node = &node};
  if (value.name() == "value" && holdsFloats(value.t())) {
    stored.tensor = &value.t();
    stored.shape = dimsOf(value.t());
  } else if (value.name() == "value_floats") {
    stored.shape = {value.floats_size()};
  } else if (value.name() != "value_float") {
    return std::nullopt;
  }
  return stored;
}

Array StoredTensor::read(const ModelFile &file) const {
  if (tensor)
    return file.arrayOf(*tensor);
  const onnx::AttributeProto &value = node->attribute(0);
  float scalar = value.f();
  return Array::copyOf(DType::Float32, shape, shape.empty() ? &scalar : value.floats().data());
}

std::vector<StoredTensor> storedTensorsOf(const onnx::ModelProto &model) {
  std::vector<StoredTensor> all;
  llvm::StringSet<> taken;
  forEachGraph(model.graph(), [&](const onnx::GraphProto &graph) {
    auto add = [&](StoredTensor stored) {
      stored.name = stored.nameInGraph;
      for (int count = 2; !taken.insert(stored.name).second; ++count)
        stored.name = text(stored.nameInGraph, "/", count);
      stored.isInMainGraph = &graph == &model.graph();
      stored.isMainInitializer = stored.isInMainGraph && !stored.node;
      all.push_back(std::move(stored));
    };
    for (const onnx::TensorProto &tensor : graph.initializer())
      if (holdsFloats(tensor))
        add({.nameInGraph = tensor.name(), .shape = dimsOf(tensor), .tensor = &tensor});
    for (const onnx::NodeProto &node : graph.node())
      if (std::optional<StoredTensor> stored = floatsOfConstant(node))
        add(*stored);
  });
  return all;
}

void replaceStoredTensors(onnx::ModelProto &model, const std::map<std::string, Array> &arrays) {
  for (const StoredTensor &stored : storedTensorsOf(model)) {
    auto found = arrays.find(stored.name);
    if (found == arrays.end())
      continue;
    auto *tensor = const_cast<onnx::TensorProto *>(stored.tensor);
    if (!tensor) {
      onnx::AttributeProto &value =
          *const_cast<onnx::NodeProto *>(stored.node)->mutable_attribute(0);
      value.Clear();
      value.set_name("value");
      value.set_type(onnx::AttributeProto::TENSOR);
      tensor = value.mutable_t();
    }
    writeTensor(*tensor, found->second);
  }
}

} // namespace benday
