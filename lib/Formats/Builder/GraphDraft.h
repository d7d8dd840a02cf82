#pragma once

#include "../GraphWalk.h"
#include "../Messages.h"
#include "benday/Formats/Builder.h"

#include "onnx/onnx_pb.h"

#include <unordered_map>

namespace benday::formats {

/// A graph that is being written, with what is known of its tensors and of those around it.
class GraphDraft {
public:
  explicit GraphDraft(OutputFinder findOutputs);
  GraphDraft(const ModelFile &file, OutputFinder findOutputs);
  explicit GraphDraft(std::shared_ptr<GraphDraft> parent);

  onnx::GraphProto graph;
  const std::shared_ptr<GraphDraft> parent;

  std::optional<int> fixedOpset() const;
  int opset() const { return fixedOpset().value_or(popart::Builder::kDefaultOpset); }
  /// Declares an opset for the whole model, unless that domain has one.
  void importOpset(const std::string &domain, int version);
  /// A model with the opsets of this one, around `body`.
  onnx::ModelProto modelOf(onnx::GraphProto body) const;
  /// A copy of the graph, with the types of its outputs.
  onnx::GraphProto finishedGraph() const;

  /// Whether this graph or one around it has the tensor.
  bool sees(const std::string &id) const { return find(id) != nullptr; }
  bool defines(const std::string &id) const { return tensors.contains(id); }
  /// `stem`, with a count if a graph around or inside this one has taken it.
  std::string freshId(const std::string &stem) const;

  /// Each of these refuses an id that it does not see.
  const onnx::TypeProto &typeOf(const std::string &id) const;
  std::optional<DType> dtypeOf(const std::string &id) const;
  std::optional<Shape> shapeOf(const std::string &id) const;
  /// Unset unless every size is known.
  std::optional<Shape> fixedShapeOf(const std::string &id) const;

  void addInput(const std::string &id, const onnx::TypeProto &type);
  void addInitializer(onnx::TensorProto tensor);
  /// Checks the node and finds the types of its outputs, or refuses it.
  void addNode(const onnx::NodeProto &node);
  /// Adds a node that may be wrong. The types of its outputs stay unknown.
  void addUncheckedNode(const onnx::NodeProto &node);
  /// Removes the nodes from number `first` on, and forgets their outputs.
  void removeNodesFrom(int first);

private:
  struct Known {
    onnx::TypeProto type;
    /// Where it comes from, if not from an input. Protobuf keeps the elements of a list in place.
    const onnx::NodeProto *producer = nullptr;
    const onnx::TensorProto *initializer = nullptr;
  };
  using Types = std::vector<onnx::TypeProto>;

  const Known *find(const std::string &id) const;
  Known &define(const std::string &id);
  /// A graph that computes `node`'s outputs. Its inputs are what `node` reads, except that those in
  /// `computed` are made by their own producers.
  onnx::GraphProto excerpt(const onnx::NodeProto &node, const std::set<std::string> &computed,
                           std::int64_t longestValue) const;
  Types inferWithOnnx(const onnx::NodeProto &node);
  std::optional<Types> inferWithImporter(const onnx::NodeProto &node) const;
  Types infer(const onnx::NodeProto &node);

  /// The model without its graph. The whole family shares it.
  std::shared_ptr<onnx::ModelProto> header;
  OutputFinder findOutputs;
  std::map<std::string, Known> tensors;
  std::set<std::string> idsOfDescendants;
  /// What ONNX's inference has worked out of arithmetic on shapes.
  std::unordered_map<std::string, onnx::TensorShapeProto> shapeValues;
};

/// Adds `node` with the meaning that PopART gives it, in as many standard nodes as that takes.
void addPopartNode(GraphDraft &draft, onnx::NodeProto node);

} // namespace benday::formats
