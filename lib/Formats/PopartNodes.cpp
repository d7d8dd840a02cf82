// Where PopART reads an operator differently from ONNX, its meaning is spelled out here in standard
// nodes. So nothing after the builder knows of PopART.
#include "benday/Formats/Builder.h"

namespace benday {

static std::string addCast(Builder &builder, const std::string &id, DType dtype) {
  AttributeValue to = static_cast<std::int64_t>(dtype);
  return builder.addNode({.type = "Cast", .inputs = {id}, .attributes = {{"to", to}}}).front();
}

/// PopART takes any integers as shapes, counts and indices.
static void widenIndices(Builder &builder, NodeSpec &spec) {
  std::vector<InputSchema> formals = operatorSchema(spec.type, builder.opset()).inputs;
  for (std::size_t i = 0; i < std::min(formals.size(), spec.inputs.size()); ++i) {
    std::string &id = spec.inputs[i];
    std::optional<DType> given = id.empty() ? std::nullopt : builder.dtypeOf(id);
    const std::set<std::string> &takes = formals[i].types;
    bool isIndex = takes.contains("tensor(int64)") && !takes.contains("tensor(float)");
    if (isIndex && ((given == DType::Int32 && !takes.contains("tensor(int32)")) ||
                    (given == DType::UInt32 && !takes.contains("tensor(uint32)"))))
      id = addCast(builder, id, DType::Int64);
  }
}

/// ONNX reads `axes=[]` as all axes, and PopART as none. Reducing a new axis of size 1 still
/// applies the square, root or logarithm of the operator.
static void reduceNoAxes(Builder &builder, NodeSpec &spec) {
  std::vector<std::int64_t> firstAxis = {0};
  NodeSpec unsqueeze{.type = "Unsqueeze", .inputs = {spec.inputs.front()}};
  if (builder.opset() < 13) {
    unsqueeze.attributes["axes"] = firstAxis;
  } else {
    Array axes = Array::copyOf(DType::Int64, {1}, firstAxis.data());
    unsqueeze.inputs.push_back(
        builder.addNode({.type = "Constant", .attributes = {{"value", axes}}}).front());
  }
  spec.inputs.front() = builder.addNode(unsqueeze).front();
  spec.attributes["axes"] = firstAxis;
  spec.attributes["keepdims"] = std::int64_t{0};
}

static bool hasEmptyAxes(const NodeSpec &spec) {
  auto axes = spec.attributes.find("axes");
  const auto *list = axes == spec.attributes.end()
                         ? nullptr
                         : std::get_if<std::vector<std::int64_t>>(&axes->second);
  return list && list->empty();
}

static void fillInAttributes(const Builder &builder, NodeSpec &spec) {
  const std::string &type = spec.type;
  if ((type == "LSTM" || type == "GRU" || type == "RNN") && spec.inputs.size() > 2)
    if (auto shape = builder.shapeOf(spec.inputs[2]); shape && !shape->empty() && shape->back() > 0)
      spec.attributes.try_emplace("hidden_size", shape->back());
  if (type == "Mod")
    if (auto dtype = builder.dtypeOf(spec.inputs[0]); dtype && infoOf(*dtype).kind == 'f')
      spec.attributes["fmod"] = std::int64_t{1};
  if (type == "AveragePool" && builder.opset() >= 7)
    spec.attributes.try_emplace("count_include_pad", std::int64_t{0});
}

std::vector<std::string> addPopartNode(Builder &builder, NodeSpec spec) {
  if (spec.inputs.empty())
    return builder.addNode(spec);
  widenIndices(builder, spec);
  fillInAttributes(builder, spec);
  if (spec.type.starts_with("Reduce") && hasEmptyAxes(spec))
    reduceNoAxes(builder, spec);
  if (spec.type != "ArgMax" && spec.type != "ArgMin" && spec.type != "TopK")
    return builder.addNode(spec);

  // Their last output holds indices, which PopART makes int32.
  std::vector<std::string> outputs = builder.addNode(spec);
  outputs.back() = addCast(builder, outputs.back(), DType::Int32);
  return outputs;
}

} // namespace benday
