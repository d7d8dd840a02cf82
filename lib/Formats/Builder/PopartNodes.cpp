// Where PopART reads an operator differently from ONNX, its meaning is spelled out here in standard
// nodes. So nothing after the builder knows of PopART.
#include "GraphDraft.h"
#include "benday/Support/Error.h"

#include <numeric>

namespace benday::formats {
namespace {

using Id = std::string;
using Ints = std::vector<std::int64_t>;

/// Adjusts one node, and writes the standard nodes that go before and after it.
class Translation {
public:
  Translation(GraphDraft &draft, onnx::NodeProto node)
      : draft(draft), node(std::move(node)), type(this->node.op_type()) {}

  void run();

private:
  Id add(const std::string &helper, const std::vector<Id> &inputs,
         const std::map<std::string, AttributeValue> &attributes = {}, const Id &output = "");
  Id cast(const Id &id, DType dtype, const Id &output = "") {
    return add("Cast", {id}, {{"to", static_cast<std::int64_t>(dtype)}}, output);
  }
  Id constant(DType dtype, const Shape &shape, const void *data) {
    return add("Constant", {}, {{"value", Array::copyOf(dtype, shape, data)}});
  }
  /// Squeeze or Unsqueeze.
  Id alongFirstAxis(const std::string &helper, const Id &id);

  bool hasInput(int index) const { return index < node.input_size() && !node.input(index).empty(); }
  std::optional<DType> inputType(int index) const {
    return hasInput(index) ? draft.dtypeOf(node.input(index)) : std::nullopt;
  }
  std::optional<Shape> inputShape(int index) const {
    return hasInput(index) ? draft.shapeOf(node.input(index)) : std::nullopt;
  }
  bool takesFloats() const { return inputType(0) && infoOf(*inputType(0)).kind == 'f'; }
  std::string textOf(std::string_view name, const char *fallback) const {
    const onnx::AttributeProto *attribute = findAttribute(node, name);
    return attribute ? attribute->s() : fallback;
  }

  void convertOperands(const OperatorSchema &schema);
  bool needsFloat32(const OperatorSchema &schema) const;
  void settlePadding();
  void reduceNoAxes();
  void shrinkByFloor();
  void completeResize();
  void captureSurplusInputs();
  void writeAsInitializer();
  void writeFloatEqual();
  void writeFloatRemainder();
  void writeWithCasts(const std::map<int, DType> &outputTypes);

  GraphDraft &draft;
  onnx::NodeProto node;
  const std::string type;
};

} // namespace

Id Translation::add(const std::string &helper, const std::vector<Id> &inputs,
                    const std::map<std::string, AttributeValue> &attributes, const Id &output) {
  onnx::NodeProto added;
  added.set_op_type(helper);
  added.mutable_input()->Assign(inputs.begin(), inputs.end());
  added.add_output(output.empty() ? draft.freshId(node.name() + "/" + helper) : output);
  added.set_name(output.empty() ? added.output(0) : output + "/result");
  for (const auto &[name, value] : attributes)
    setAttribute(added, name, value);
  draft.addNode(added);
  return added.output(0);
}

Id Translation::alongFirstAxis(const std::string &helper, const Id &id) {
  Ints axes = {0};
  return draft.opset() < 13 ? add(helper, {id}, {{"axes", axes}})
                            : add(helper, {id, constant(DType::Int64, {1}, axes.data())});
}

/// PopART takes any integers as shapes, counts and indices, and float16 as scales.
void Translation::convertOperands(const OperatorSchema &schema) {
  for (int i = 0; i < std::ssize(schema.inputs); ++i) {
    std::optional<DType> given = inputType(i);
    if (!given)
      continue;
    const std::set<std::string> &takes = schema.inputs[i].types;
    const DTypeInfo &info = infoOf(*given);
    bool isOddIndex = (info.kind == 'i' || info.kind == 'u') && !takes.contains("tensor(float)") &&
                      !takes.contains(text("tensor(", info.name, ")"));
    auto isOnly = [&](const char *taken) { return takes.size() == 1 && takes.contains(taken); };
    if (isOddIndex && takes.contains("tensor(int64)"))
      node.set_input(i, cast(node.input(i), DType::Int64));
    else if (isOddIndex && isOnly("tensor(int32)"))
      node.set_input(i, cast(node.input(i), DType::Int32));
    else if (given != DType::Bool && isOnly("tensor(bool)"))
      node.set_input(i, cast(node.input(i), DType::Bool));
    else if (given == DType::Float16 && i > 0 && isOnly("tensor(float)"))
      node.set_input(i, cast(node.input(i), DType::Float32));
  }
}

/// Whether the node has float16 data that ONNX does not allow there, or not beside its other
/// operands.
bool Translation::needsFloat32(const OperatorSchema &schema) const {
  if (type == "Mul") {
    auto scales = [&](int data, int factor) {
      std::optional<Shape> shape = inputShape(factor);
      return inputType(data) == DType::Float16 && inputType(factor) == DType::Float32 && shape &&
             *shape == Shape(shape->size(), 1);
    };
    return scales(0, 1) || scales(1, 0);
  }
  if (inputType(0) != DType::Float16)
    return false;
  if (type == "CumSum")
    return !schema.inputs.front().types.contains("tensor(float16)");
  return (type == "BatchNormalization" || type == "InstanceNormalization" || type == "Clip") &&
         std::ranges::any_of(node.input(), [&](const Id &id) {
           return !id.empty() && draft.dtypeOf(id) == DType::Float32;
         });
}

void Translation::settlePadding() {
  // An odd element is cropped at the other end than in ONNX.
  if (std::string mode = textOf("auto_pad", "NOTSET"); type == "ConvTranspose") {
    if (mode == "SAME_UPPER")
      setAttribute(node, "auto_pad", "SAME_LOWER");
    else if (mode == "SAME_LOWER" || findAttribute(node, "output_shape"))
      setAttribute(node, "auto_pad", "SAME_UPPER");
  }
  if (textOf("auto_pad", "NOTSET") != "NOTSET")
    eraseAttribute(node, "pads");
}

/// ONNX reads `axes=[]` as all axes, and PopART as none. Reducing a new axis of size 1 still
/// applies the square, root or logarithm of the operator.
void Translation::reduceNoAxes() {
  const onnx::AttributeProto *axes = findAttribute(node, "axes");
  if (!axes || !axes->ints().empty())
    return;
  node.set_input(0, alongFirstAxis("Unsqueeze", node.input(0)));
  setAttribute(node, "axes", Ints{0});
  setAttribute(node, "keepdims", std::int64_t{0});
}

/// Resize-10 reads element ceil(i / scale) of an axis that shrinks, and PopART floor(i / scale).
/// So those axes are gathered, and the node is left with the others.
void Translation::shrinkByFloor() {
  std::optional<Shape> given = inputShape(0);
  auto refuseOpen = [&] {
    refuse("node \"", node.name(), "\" (Resize, opset 10): the scales, the rank of \"",
           node.input(0), "\" and each size that shrinks must be known; fix them, or use opset 11");
  };
  if (!given)
    return refuseOpen();
  // Resizing a stand-in of fixed sizes tells which axes shrink.
  Shape from = *given;
  std::ranges::replace(from, -1, 1);
  int mark = draft.graph.node_size();
  Id standIn = add("ConstantOfShape", {constant(DType::Int64, {std::ssize(from)}, from.data())});
  std::optional<Shape> to = draft.fixedShapeOf(add("Resize", {standIn, node.input(1)}));
  draft.removeNodesFrom(mark);
  if (!to)
    return refuseOpen();

  Id scales = node.input(1);
  for (std::int64_t axis = 0; axis < std::ssize(*to); ++axis) {
    std::int64_t size = (*to)[axis];
    if (size >= from[axis])
      continue;
    if ((*given)[axis] == -1)
      refuseOpen();
    std::vector<float> places(size);
    std::iota(places.begin(), places.end(), 0.0F); // NOLINT(modernize-use-ranges): it is C++23.
    Id scale = add("Gather", {scales, constant(DType::Int64, {}, &axis)});
    Id indices =
        cast(add("Div", {constant(DType::Float32, {size}, places.data()), scale}), DType::Int64);
    node.set_input(0, add("Gather", {node.input(0), indices}, {{"axis", axis}}));
    float one = 1;
    node.set_input(1, add("Scatter", {node.input(1), constant(DType::Int64, {1}, &axis),
                                      constant(DType::Float32, {1}, &one)}));
  }
}

void Translation::completeResize() {
  if (draft.opset() == 10 && textOf("mode", "nearest") == "nearest" && hasInput(1))
    shrinkByFloor();
  if (textOf("nearest_mode", "") == "pytorch") {
    setAttribute(node, "nearest_mode", "floor");
    if (textOf("mode", "nearest") == "nearest")
      setAttribute(node, "coordinate_transformation_mode", "asymmetric");
  }
  // Until opset 13, an empty tensor stands for a region or scales that are not given.
  if (draft.opset() == 11 || draft.opset() == 12)
    for (int i = 1; i < std::min(node.input_size(), 3); ++i)
      if (float unread = 0; !hasInput(i))
        node.set_input(i, constant(DType::Float32, {0}, &unread));
}

/// An input of a branch or a body that the node does not supply reads the outer tensor of its name.
void Translation::captureSurplusInputs() {
  int supplied = type == "If" ? 0 : node.input_size() - (type == "Scan" && draft.opset() < 9);
  for (onnx::AttributeProto &attribute : *node.mutable_attribute())
    while (attribute.g().input_size() > supplied &&
           draft.sees(attribute.g().input().rbegin()->name()))
      attribute.mutable_g()->mutable_input()->RemoveLast();
}

/// Until opset 9, a Constant holds only floats.
void Translation::writeAsInitializer() {
  onnx::TensorProto value = node.attribute(0).t();
  value.set_name(node.output(0) + "/value");
  if (!draft.defines(value.name()))
    draft.addInitializer(value);
  add("Identity", {value.name()}, {}, node.output(0));
}

/// Until opset 11, Equal takes no floats.
void Translation::writeFloatEqual() {
  const Id &a = node.input(0);
  const Id &b = node.input(1);
  Id differs = add("Or", {add("Less", {a, b}), add("Greater", {a, b})});
  Id hasNan = add("Or", {add("IsNaN", {a}), add("IsNaN", {b})});
  add("Not", {add("Or", {differs, hasNan})}, {}, node.output(0));
}

/// ONNX has no Mod of floats that takes the divisor's sign.
void Translation::writeFloatRemainder() {
  const Id &divisor = node.input(1);
  Id rest = add("Mod", {node.input(0), divisor}, {{"fmod", std::int64_t{1}}});
  std::int64_t zeroBits = 0;
  Id zero = constant(inputType(0).value_or(DType::Float32), {}, &zeroBits);
  Id signsDiffer = add("Less", {add("Mul", {rest, add("Sign", {divisor})}), zero});
  add("Where", {signsDiffer, add("Add", {rest, divisor}), rest}, {}, node.output(0));
}

void Translation::writeWithCasts(const std::map<int, DType> &outputTypes) {
  onnx::NodeProto inner = node;
  for (const auto &[index, dtype] : outputTypes)
    inner.set_output(index, draft.freshId(node.output(index) + "/" + type));
  draft.addNode(inner);
  for (const auto &[index, dtype] : outputTypes)
    cast(inner.output(index), dtype, node.output(index));
}

void Translation::run() {
  OperatorSchema schema = operatorSchema(type, draft.opset());
  convertOperands(schema);
  settlePadding();
  if (type.starts_with("Reduce") && hasInput(0))
    reduceNoAxes();
  if (type == "Resize")
    completeResize();
  if (type == "If" || type == "Loop" || type == "Scan")
    captureSurplusInputs();
  if (type == "Clip")
    for (int bound : {1, 2})
      if (inputShape(bound) == Shape{1})
        node.set_input(bound, alongFirstAxis("Squeeze", node.input(bound)));
  if ((type == "LSTM" || type == "GRU" || type == "RNN") && !findAttribute(node, "hidden_size"))
    if (std::optional<Shape> shape = inputShape(2); shape && !shape->empty() && shape->back() > 0)
      setAttribute(node, "hidden_size", shape->back());

  std::map<int, DType> outputTypes;
  if (needsFloat32(schema)) {
    for (int i = 0; i < node.input_size(); ++i)
      if (inputType(i) == DType::Float16)
        node.set_input(i, cast(node.input(i), DType::Float32));
    outputTypes[0] = DType::Float16;
  }
  if (type == "ArgMax" || type == "ArgMin" || type == "TopK")
    outputTypes[node.output_size() - 1] = DType::Int32;
  if (type == "Dropout" && node.output_size() == 2 && draft.opset() < 10)
    outputTypes[1] = DType::Bool;

  bool isFloatPair = node.input_size() == 2 && takesFloats() && inputType(0) == inputType(1);
  const onnx::AttributeProto *fmod = findAttribute(node, "fmod");
  if (type == "Constant" && draft.opset() < 9 && node.attribute_size() == 1 &&
      infoOf(dtypeFromOnnx(node.attribute(0).t().data_type())).kind != 'f')
    writeAsInitializer();
  else if (type == "Equal" && isFloatPair && (draft.opset() == 9 || draft.opset() == 10))
    writeFloatEqual();
  else if (type == "Mod" && isFloatPair && (!fmod || fmod->i() == 0))
    writeFloatRemainder();
  else
    writeWithCasts(outputTypes);
}

void addPopartNode(GraphDraft &draft, onnx::NodeProto node) {
  if (node.domain().empty())
    Translation(draft, std::move(node)).run();
  else
    draft.addNode(node);
}

} // namespace benday::formats
