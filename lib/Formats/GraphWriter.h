#pragma once

#include "benday/Formats/Operators.h"

#include "onnx/onnx_pb.h"

#include <functional>
#include <unordered_set>

namespace benday::formats {

using Attributes = std::vector<std::pair<std::string, AttributeValue>>;

/// A model whose weights lie beside it, where its copies can share them.
struct TranslatedModel {
  onnx::ModelProto proto;
  /// The data of its external tensors, by name.
  std::map<std::string, Array> weights;
};

/// Writes the ONNX graph that a file of another format is translated into. Tensors are their names.
class GraphWriter {
public:
  static constexpr int kOpset = 20;
  static constexpr const char *kCarriedKey = "benday.always_carried";
  static constexpr const char *kScaleKey = "SCALE_TENSOR", *kZeroPointKey = "ZERO_POINT_TENSOR";

  explicit GraphWriter(int opset = kOpset);

  /// What follows is named after this layer of the file, so that messages point to it.
  void beginLayer(std::string name) { layer = std::move(name); }
  const std::string &currentLayer() const { return layer; }
  /// Keeps `name` from the tensors that get a name of the writer's choosing. Says if it was free.
  bool reserve(const std::string &name) { return taken.insert(name).second; }
  /// Makes the model one that `isAlwaysCarried`. It must have state.
  void markAsCarried() {
    if (model.metadata_props().empty())
      model.add_metadata_props()->set_key(kCarriedKey);
  }

  /// Without a shape, even the rank is open. `axisNames` are for the axes that are `kOpen`.
  void input(const std::string &name, DType dtype, const std::optional<Sizes> &shape,
             const std::vector<std::string> &axisNames = {});
  /// Only `name` and the type are declared, and the rank if `shape` is given.
  void output(const std::string &name, DType dtype, const std::optional<Sizes> &shape = {});
  /// Makes `tensor` known as `name`, which has been reserved.
  void alias(const std::string &tensor, const std::string &name);
  /// Notes which scalars are the scale and the zero point of `tensor`.
  void annotateQuantization(const std::string &tensor, const std::string &scale,
                            const std::string &zeroPoint);

  /// An initializer, named "LAYER/role". A trainer changes it. `array` must own its data.
  std::string weight(const std::string &role, const Array &array);
  /// The same under `name`, which has been reserved.
  void namedWeight(const std::string &name, const Array &array);
  /// The same as a Constant node, which a trainer leaves alone.
  std::string frozenWeight(const Array &array);
  /// A Constant node with a copy of `array`.
  std::string constant(const Array &array);
  std::string scalar(float value);
  std::string ints(const std::vector<std::int64_t> &values);

  /// `type` is a standard operator, or as "ai.benday.LSTM". An empty input is one left out.
  std::string node(std::string_view type, const std::vector<std::string> &inputs,
                   const Attributes &attributes = {});
  std::vector<std::string> nodeWithOutputs(int count, std::string_view type,
                                           const std::vector<std::string> &inputs,
                                           const Attributes &attributes = {});

  /// Takes a node as it is. Its outputs' names have been reserved.
  void append(onnx::NodeProto node) { *model.mutable_graph()->add_node() = std::move(node); }
  onnx::NodeProto &lastNode() { return *model.mutable_graph()->mutable_node()->rbegin(); }

  using Body = std::function<std::vector<std::string>(const std::vector<std::string> &)>;
  /// A Scan along the first axis of the `sequences`, backwards if `isReversed`. `body` takes the
  /// states and one step of each sequence, and writes the next states and then one step of each
  /// further result. Returns the last states and those results.
  std::vector<std::string> scan(const std::vector<std::string> &states,
                                const std::vector<std::string> &sequences, bool isReversed,
                                const Body &body);
  /// A Loop of at most `trips`, that runs while a condition holds which starts as `condition`.
  /// Either may be "". `body` takes the condition and the states, and writes the next of each.
  std::vector<std::string> loop(const std::string &trips, const std::string &condition,
                                const std::vector<std::string> &states, const Body &body);
  /// An If. Its branches take nothing.
  std::vector<std::string> branch(const std::string &condition, const Body &ifTrue,
                                  const Body &ifFalse);

  TranslatedModel finish() && { return {std::move(model), std::move(weights)}; }

private:
  std::string freshName(std::string_view stem);
  onnx::GraphProto subgraph(std::string_view role, std::size_t inputCount, const Body &body);
  onnx::TensorProto externalTensor(const std::string &name, const Array &array);

  onnx::ModelProto model;
  std::map<std::string, Array> weights;
  std::string layer;
  std::unordered_set<std::string> taken;
};

/// Drops the nodes and initializers that neither the outputs, a state nor the tensors in `kept`
/// depend on.
void removeUnusedNodes(onnx::GraphProto &graph, const std::set<std::string> &kept = {});

} // namespace benday::formats
