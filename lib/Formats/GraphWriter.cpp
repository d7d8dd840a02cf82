#include "GraphWriter.h"

#include "Messages.h"
#include "benday/Support/Error.h"

#include "onnx/defs/attr_proto_util.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"

namespace benday::formats {

static void declare(onnx::ValueInfoProto &value, const std::string &name, DType dtype,
                    const std::optional<Sizes> &shape) {
  value.set_name(name);
  *value.mutable_type() = tensorType(static_cast<int>(dtype), shape.value_or(Sizes()));
  if (!shape)
    value.mutable_type()->mutable_tensor_type()->clear_shape();
}

GraphWriter::GraphWriter(int opset) {
  model.set_producer_name("benday");
  model.set_ir_version(opset > kOpset ? onnx::IR_VERSION_2024_3_25 : onnx::IR_VERSION_2023_5_5);
  model.add_opset_import()->set_version(opset);
  model.mutable_graph()->set_name("main");
}

std::string GraphWriter::freshName(std::string_view stem) {
  std::string name = text(layer, "/", stem);
  while (!taken.insert(name).second)
    name = text(name, "_", taken.size());
  return name;
}

void GraphWriter::input(const std::string &name, DType dtype, const std::optional<Sizes> &shape,
                        const std::vector<std::string> &axisNames) {
  reserve(name);
  onnx::ValueInfoProto &value = *model.mutable_graph()->add_input();
  declare(value, name, dtype, shape);
  for (int axis = 0; shape && axis < std::min(std::ssize(*shape), std::ssize(axisNames)); ++axis)
    if ((*shape)[axis] == kOpen && !axisNames[axis].empty())
      value.mutable_type()
          ->mutable_tensor_type()
          ->mutable_shape()
          ->mutable_dim(axis)
          ->set_dim_param(axisNames[axis]);
}

void GraphWriter::output(const std::string &name, DType dtype, const std::optional<Sizes> &shape) {
  declare(*model.mutable_graph()->add_output(), name, dtype, shape);
}

void GraphWriter::alias(const std::string &tensor, const std::string &name) {
  if (tensor == name)
    return;
  node("Identity", {tensor});
  lastNode().set_output(0, name);
}

void GraphWriter::annotateQuantization(const std::string &tensor, const std::string &scale,
                                       const std::string &zeroPoint) {
  onnx::TensorAnnotation &note = *model.mutable_graph()->add_quantization_annotation();
  note.set_tensor_name(tensor);
  for (const auto &[key, value] : {std::pair(kScaleKey, scale), {kZeroPointKey, zeroPoint}}) {
    onnx::StringStringEntryProto &entry = *note.add_quant_parameter_tensor_names();
    entry.set_key(key);
    entry.set_value(value);
  }
}

onnx::TensorProto GraphWriter::externalTensor(const std::string &name, const Array &array) {
  weights[name] = array;
  onnx::TensorProto tensor;
  tensor.set_name(name);
  tensor.set_data_type(static_cast<int>(array.dtype));
  tensor.mutable_dims()->Assign(array.shape.begin(), array.shape.end());
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  return tensor;
}

std::string GraphWriter::weight(const std::string &role, const Array &array) {
  std::string name = freshName(role);
  namedWeight(name, array);
  return name;
}

void GraphWriter::namedWeight(const std::string &name, const Array &array) {
  *model.mutable_graph()->add_initializer() = externalTensor(name, array);
}

std::string GraphWriter::frozenWeight(const Array &array) {
  std::string name = node("Constant", {});
  *lastNode().add_attribute() = onnx::MakeAttribute("value", externalTensor(name, array));
  return name;
}

std::string GraphWriter::constant(const Array &array) {
  return node("Constant", {}, {{"value", array}});
}

std::string GraphWriter::scalar(float value) {
  return constant(Array::copyOf(DType::Float32, {}, &value));
}

std::string GraphWriter::ints(const std::vector<std::int64_t> &values) {
  return constant(Array::copyOf(DType::Int64, {std::ssize(values)}, values.data()));
}

std::string GraphWriter::node(std::string_view type, const std::vector<std::string> &inputs,
                              const Attributes &attributes) {
  return nodeWithOutputs(1, type, inputs, attributes).front();
}

std::vector<std::string> GraphWriter::nodeWithOutputs(int count, std::string_view type,
                                                      const std::vector<std::string> &inputs,
                                                      const Attributes &attributes) {
  onnx::NodeProto &added = *model.mutable_graph()->add_node();
  if (std::size_t dot = type.rfind('.'); dot != std::string_view::npos) {
    added.set_domain(type.substr(0, dot));
    type.remove_prefix(dot + 1);
    if (!std::ranges::count(model.opset_import(), added.domain(),
                            &onnx::OperatorSetIdProto::domain)) {
      onnx::OperatorSetIdProto &opset = *model.add_opset_import();
      opset.set_domain(added.domain());
      opset.set_version(1);
    }
  }
  added.set_op_type(type);
  added.mutable_input()->Assign(inputs.begin(), inputs.end());
  for (const auto &[name, value] : attributes)
    setAttribute(added, name, value);
  for (int index = 0; index < count; ++index)
    added.add_output(freshName(type));
  added.set_name(added.output(0));
  return {added.output().begin(), added.output().end()};
}

onnx::GraphProto GraphWriter::subgraph(std::string_view role, std::size_t inputCount,
                                       const Body &body) {
  onnx::GraphProto inner;
  inner.set_name(freshName(role));
  std::vector<std::string> arguments;
  while (arguments.size() < inputCount)
    inner.add_input()->set_name(arguments.emplace_back(freshName("argument")));

  // The body's nodes are written like any others, but to a list of their own.
  auto swapLists = [&] { model.mutable_graph()->mutable_node()->Swap(inner.mutable_node()); };
  {
    swapLists();
    auto swapBack = llvm::make_scope_exit(swapLists);
    // One tensor may be several results.
    for (const std::string &result : body(arguments))
      inner.add_output()->set_name(node("Identity", {result}));
  }
  return inner;
}

static void attachGraph(onnx::NodeProto &node, const char *name, onnx::GraphProto graph) {
  onnx::AttributeProto &attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(onnx::AttributeProto::GRAPH);
  *attribute.mutable_g() = std::move(graph);
}

std::vector<std::string> GraphWriter::scan(const std::vector<std::string> &states,
                                           const std::vector<std::string> &sequences,
                                           bool isReversed, const Body &body) {
  std::vector<std::string> inputs = states;
  inputs.insert(inputs.end(), sequences.begin(), sequences.end());
  onnx::GraphProto step = subgraph("step", inputs.size(), body);

  using Directions = std::vector<std::int64_t>;
  std::vector<std::string> results = nodeWithOutputs(
      step.output_size(), "Scan", inputs,
      {{"num_scan_inputs", std::ssize(sequences)},
       {"scan_input_directions", Directions(sequences.size(), isReversed)},
       {"scan_output_directions", Directions(step.output_size() - states.size(), isReversed)}});
  attachGraph(lastNode(), "body", std::move(step));
  return results;
}

std::vector<std::string> GraphWriter::loop(const std::string &trips, const std::string &condition,
                                           const std::vector<std::string> &states,
                                           const Body &body) {
  std::vector<std::string> inputs{trips, condition};
  inputs.insert(inputs.end(), states.begin(), states.end());
  onnx::GraphProto trip = subgraph("trip", inputs.size(), [&](const auto &arguments) {
    return body({arguments.begin() + 1, arguments.end()});
  });
  *trip.mutable_input(0)->mutable_type() = tensorType(onnx::TensorProto::INT64, {});
  *trip.mutable_input(1)->mutable_type() = tensorType(onnx::TensorProto::BOOL, {});
  std::vector<std::string> results = nodeWithOutputs(trip.output_size() - 1, "Loop", inputs);
  attachGraph(lastNode(), "body", std::move(trip));
  return results;
}

std::vector<std::string> GraphWriter::branch(const std::string &condition, const Body &ifTrue,
                                             const Body &ifFalse) {
  onnx::GraphProto first = subgraph("then", 0, ifTrue), second = subgraph("else", 0, ifFalse);
  std::vector<std::string> results = nodeWithOutputs(first.output_size(), "If", {condition});
  attachGraph(lastNode(), "then_branch", std::move(first));
  attachGraph(lastNode(), "else_branch", std::move(second));
  return results;
}

static void markInputs(const onnx::NodeProto &node, std::unordered_set<std::string> &used) {
  used.insert(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto &attribute : node.attribute()) {
    for (const onnx::NodeProto &inner : attribute.g().node())
      markInputs(inner, used);
    for (const onnx::ValueInfoProto &output : attribute.g().output())
      used.insert(output.name());
  }
}

void removeUnusedNodes(onnx::GraphProto &graph, const std::set<std::string> &kept) {
  std::unordered_set<std::string> used(kept.begin(), kept.end());
  for (const auto *values : {&graph.input(), &graph.output()})
    for (const onnx::ValueInfoProto &value : *values)
      used.insert(value.name());
  auto isUsed = [&](const std::string &name) { return !name.empty() && used.contains(name); };
  auto &nodes = *graph.mutable_node();
  for (const onnx::NodeProto &node : llvm::reverse(nodes)) {
    if (node.op_type() == "WriteState")
      used.insert(node.output().begin(), node.output().end());
    if (std::ranges::any_of(node.output(), isUsed))
      markInputs(node, used);
  }
  auto eraseIf = [](auto &list, const auto &isDropped) {
    list.erase(std::remove_if(list.begin(), list.end(), isDropped), list.end());
  };
  eraseIf(*graph.mutable_quantization_annotation(),
          [&](const auto &note) { return !isUsed(note.tensor_name()); });
  for (const onnx::TensorAnnotation &note : graph.quantization_annotation())
    for (const auto &entry : note.quant_parameter_tensor_names())
      used.insert(entry.value());
  eraseIf(nodes, [&](const auto &node) { return std::ranges::none_of(node.output(), isUsed); });
  eraseIf(*graph.mutable_initializer(), [&](const auto &tensor) { return !isUsed(tensor.name()); });
}

} // namespace benday::formats
