#include "benday/Formats/LoadableWeights.h"

#include "../GraphWalk.h"
#include "benday/Formats/StoredTensors.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SHA256.h"

namespace benday {

using namespace formats;

constexpr std::int64_t kMostSmallElements = 64;

/// Those beside the main graph's initializers. Readers of other formats store each externally.
static std::vector<StoredTensor> scatteredWeightsOf(const ModelFile &model) {
  std::vector<StoredTensor> all = storedTensorsOf(model.proto());
  std::erase_if(all, [](const StoredTensor &stored) {
    bool isExternal =
        stored.tensor && stored.tensor->data_location() == onnx::TensorProto::EXTERNAL;
    return stored.isMainInitializer ||
           (elementCount(stored.shape) <= kMostSmallElements && !isExternal);
  });
  return all;
}

std::vector<LoadableWeight> weightsOf(const ModelFile &model) {
  const onnx::GraphProto &graph = model.proto().graph();
  llvm::StringSet<> settings;
  forEachNode(graph, [&](const onnx::NodeProto &node) {
    if (int input = node.op_type() == "Pow"   ? 1
                    : node.op_type() == "Pad" ? 2
                                              : 0;
        input > 0 && input < node.input_size())
      settings.insert(node.input(input));
  });
  std::vector<LoadableWeight> weights;
  for (const onnx::TensorProto &tensor : graph.initializer()) {
    Array array = model.arrayOf(tensor);
    std::int64_t count = elementCount(array.shape);
    bool isCompiledIn = (array.dtype == DType::Int64 && count <= kMostSmallElements) ||
                        (count == 1 && settings.contains(tensor.name()));
    weights.push_back({tensor.name(), array, isCompiledIn});
  }
  for (const StoredTensor &stored : scatteredWeightsOf(model))
    weights.push_back({stored.name, stored.read(model)});
  return weights;
}

std::string architectureOf(const ModelFile &model) {
  llvm::SHA256 hash;
  auto add = [&](std::string_view part) {
    hash.update(text(part.size(), ":"));
    hash.update(part);
  };
  if (model.awaitsShapes()) {
    llvm::SmallVector<llvm::StringRef> words;
    std::string layers = model.contents().layers;
    llvm::SplitString(layers, words);
    llvm::for_each(words, add);
  }
  llvm::StringMap<std::string> labels{{"", ""}};
  std::set<const void *> holders;
  for (const onnx::TensorProto &tensor : model.proto().graph().initializer()) {
    labels[tensor.name()] = "=" + tensor.name();
    holders.insert(&tensor);
  }
  for (const StoredTensor &stored : scatteredWeightsOf(model)) {
    labels[stored.nameInGraph] = "=" + stored.nameInGraph;
    holders.insert(stored.holder());
  }
  auto addName = [&](const std::string &name) {
    add(labels.try_emplace(name, text(labels.size())).first->second);
  };
  auto addData = [&](const onnx::TensorProto &tensor) {
    Array array = model.arrayOf(tensor);
    add(text(infoOf(array.dtype).name, toString(array.shape)));
    add({reinterpret_cast<const char *>(array.bytes.data()), array.bytes.size()});
  };
  auto addNode = [&](const onnx::NodeProto &node) {
    add(text(node.domain(), ".", node.op_type(), " ", node.input_size()));
    llvm::for_each(node.input(), addName);
    llvm::for_each(node.output(), addName);
    for (const onnx::AttributeProto &attribute : node.attribute()) {
      if (holders.contains(&node) || attribute.has_g())
        add(attribute.has_g() ? attribute.name() : "");
      else if (attribute.has_t())
        addData(attribute.t());
      else
        add(attribute.SerializeAsString());
    }
  };

  add(text(model.census().opset));
  forEachGraph(model.proto().graph(), [&](const onnx::GraphProto &graph) {
    for (const onnx::ValueInfoProto &input : graph.input())
      if (!labels.lookup(input.name()).starts_with('='))
        addName(input.name());
    for (const onnx::TensorProto &tensor : graph.initializer())
      if (!holders.contains(&tensor)) {
        addName(tensor.name());
        addData(tensor);
      }
    llvm::for_each(graph.node(), addNode);
    for (const onnx::ValueInfoProto &output : graph.output())
      addName(output.name());
  });
  return llvm::toStringRef(hash.final()).str();
}

} // namespace benday
