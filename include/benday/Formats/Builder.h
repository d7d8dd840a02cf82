#pragma once

#include "benday/Formats/ModelFile.h"
#include "benday/Formats/Operators.h"

namespace onnx {
class GraphProto;
} // namespace onnx

namespace benday {

/// A request for one node.
struct NodeSpec {
  std::string type;
  /// Tensor ids; "" skips an optional input.
  std::vector<std::string> inputs;
  std::map<std::string, AttributeValue> attributes;
  int outputCount = 1;
  /// The stem of its outputs' ids. Defaults to `type`.
  std::string name;
};

/// Writes standard ONNX one node at a time, and knows each tensor's type as soon as it is added.
class Builder {
public:
  Builder();
  /// Extends the model of `file`.
  explicit Builder(const ModelFile &file);
  Builder(Builder &&) noexcept;
  Builder &operator=(Builder &&) noexcept;
  ~Builder();

  /// Fixes the opset. Refuses another one after that.
  void useOpset(int version);
  /// The opset, or the default while none is fixed.
  int opset() const;
  static constexpr int kDefaultOpset = 10;

  /// Each of these returns new ids, made of the name scopes, the name, and a count if it is taken.
  std::string addInput(const std::string &name, DType dtype, const Shape &shape);
  std::string addInitializer(const std::string &name, const Array &value);
  /// Refuses a node that contradicts its schema or its inputs' shapes, and then adds nothing.
  std::vector<std::string> addNode(const NodeSpec &spec);
  void addOutput(const std::string &id);

  void pushNameScope(const std::string &name) { scopes.push_back(name); }
  void popNameScope();
  void setGraphName(const std::string &name);

  /// Unset where ONNX cannot infer it. Both refuse an id that does not exist.
  std::optional<DType> dtypeOf(const std::string &id) const;
  std::optional<Shape> shapeOf(const std::string &id) const;

  std::vector<std::string> inputIds() const;
  std::vector<std::string> outputIds() const;
  /// The outputs of nodes.
  std::vector<std::string> valueIds() const;
  std::vector<std::string> initializerIds() const;

  std::string serialize() const;

private:
  std::string freshId(const std::string &name) const;
  onnx::GraphProto &graph() const;

  /// The model, and what is known of its tensors.
  struct Draft;
  std::unique_ptr<Draft> draft;
  std::vector<std::string> scopes;
};

/// Adds a node with the meaning that PopART gives it, in as many standard nodes as that takes.
std::vector<std::string> addPopartNode(Builder &builder, NodeSpec spec);

} // namespace benday
