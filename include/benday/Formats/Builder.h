#pragma once

#include "benday/Formats/ModelFile.h"
#include "benday/Formats/Operators.h"

#include <functional>

namespace benday {

namespace popart {
class Builder;
} // namespace popart
namespace formats {
class GraphDraft;
} // namespace formats

/// A request for one node.
struct NodeSpec {
  /// "" for ONNX's own operators, or "ai.graphcore".
  std::string domain;
  std::string type;
  /// Tensor ids; "" skips an optional input.
  std::vector<std::string> inputs;
  std::map<std::string, AttributeValue> attributes;
  /// Attributes that are graphs. They are copied as they stand.
  std::map<std::string, const popart::Builder *> graphs;
  int outputCount = 1;
  /// The stem of its outputs' ids. Defaults to `type`.
  std::string name;
};

/// Gives the outputs of a model as the importer finds them, or refuses the model. The builder asks
/// it about the nodes that ONNX's own inference cannot follow.
using OutputFinder = std::function<std::vector<TensorInfo>(const ModelFile &)>;

namespace popart {

/// Writes a graph one operator at a time, and knows each tensor's type as soon as it is added.
/// Operators mean what they do in PopART, and are written in as many standard nodes as that takes.
class Builder {
public:
  explicit Builder(OutputFinder findOutputs);
  /// Extends the model of `file`.
  Builder(const ModelFile &file, OutputFinder findOutputs);
  Builder(Builder &&) noexcept;
  Builder &operator=(Builder &&) noexcept;
  ~Builder();

  /// A builder for a graph attribute. It sees the tensors of this one, and shares its opset.
  Builder createChild();

  /// Fixes the opset. Refuses another one after that.
  void useOpset(int version);
  /// The opset, or the default while none is fixed.
  int opset() const;
  static constexpr int kDefaultOpset = 10;

  /// Each of these returns new ids, made of the name scopes, the name, and a count if it is taken.
  std::string addInput(const std::string &name, DType dtype, const Shape &shape);
  /// For a child: an input whose type is left to the node that runs the graph.
  std::string addUntypedInput(const std::string &name);
  std::string addInitializer(const std::string &name, const Array &value);
  /// Refuses a node that contradicts its schema or its inputs' shapes, and then adds nothing.
  std::vector<std::string> addNode(const NodeSpec &spec);

  /// For a child: an input with the id and type of an enclosing tensor, which it hides.
  void addInputFromParent(const std::string &id);
  void addOutput(const std::string &id);

  /// These change the node that has exactly these `outputs`, and the types that follow from it.
  /// A node may pass through states that make no sense, so it is the importer that refuses one.
  void addAttribute(const std::set<std::string> &outputs, const std::string &name,
                    const AttributeValue &value);
  void removeAttribute(const std::set<std::string> &outputs, const std::string &name);

  void pushNameScope(const std::string &name) { scopes.push_back(name); }
  void popNameScope();
  void setGraphName(const std::string &name);

  /// Unset where it cannot be told yet. Both refuse an id that does not exist.
  std::optional<DType> dtypeOf(const std::string &id) const;
  std::optional<Shape> shapeOf(const std::string &id) const;

  std::vector<std::string> inputIds() const;
  std::vector<std::string> outputIds() const;
  /// The outputs of operators.
  std::vector<std::string> valueIds() const;
  std::vector<std::string> initializerIds() const;

  std::string serialize() const;

private:
  /// An operator as it was asked for, from which its nodes can be written again.
  struct Request;

  explicit Builder(std::shared_ptr<formats::GraphDraft> draft);
  std::string freshId(const std::string &name) const;
  void write(Request &request);
  std::vector<Request>::iterator findRequest(const std::set<std::string> &outputs);
  void rewriteFrom(std::vector<Request>::iterator first);

  std::shared_ptr<formats::GraphDraft> draft;
  std::vector<Request> requests;
  std::vector<std::string> scopes;
};

} // namespace popart
} // namespace benday
