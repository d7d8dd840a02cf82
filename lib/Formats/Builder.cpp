#include "benday/Formats/Builder.h"

#include "TensorData.h"
#include "benday/Support/Error.h"

#include "onnx/defs/attr_proto_util.h"
#include "onnx/defs/tensor_proto_util.h"
#include "onnx/shape_inference/implementation.h"

namespace benday {

/// Values that decide shapes are short. Longer ones are kept out of shape inference.
constexpr std::int64_t kMaxShapeOperand = 64;

struct Builder::Draft {
  onnx::ModelProto model;
  std::map<std::string, onnx::TypeProto> types;
  std::map<std::string, onnx::TensorProto> shortValues;
  /// What inference has worked out of arithmetic on shapes.
  onnx::shape_inference::DataValueMap shapeValues;

  const onnx::TypeProto &typeOf(const std::string &id) const {
    auto found = types.find(id);
    if (found == types.end())
      refuse("there is no tensor \"", id, "\"; pass an id that this builder has returned");
    return found->second;
  }

  void declare(onnx::ValueInfoProto &value, const std::string &id) const {
    value.set_name(id);
    *value.mutable_type() = typeOf(id);
  }

  void rememberValue(const std::string &id, const onnx::TensorProto &value) {
    if (elementCount(Shape(value.dims().begin(), value.dims().end())) <= kMaxShapeOperand)
      (shortValues[id] = value).set_name(id);
  }

  /// Notes the value of a Constant, and of a Cast that widens a short list of sizes.
  void rememberValue(const onnx::NodeProto &node) {
    if (node.attribute_size() != 1 || node.output_size() != 1)
      return;
    if (node.op_type() == "Constant" && node.attribute(0).has_t())
      rememberValue(node.output(0), node.attribute(0).t());
    if (node.op_type() != "Cast" || node.attribute(0).i() != onnx::TensorProto::INT64)
      return;
    auto source = shortValues.find(node.input(0));
    if (source == shortValues.end() || source->second.data_type() != onnx::TensorProto::INT32)
      return;
    onnx::TensorProto wide;
    wide.set_data_type(onnx::TensorProto::INT64);
    *wide.mutable_dims() = source->second.dims();
    for (std::int32_t element : onnx::ParseData<std::int32_t>(&source->second))
      wide.add_int64_data(element);
    rememberValue(node.output(0), wide);
  }

  /// Checks `node` and records the types of its outputs, through a model of that node alone.
  void infer(const onnx::NodeProto &node) {
    onnx::ModelProto single;
    single.set_ir_version(model.ir_version());
    *single.mutable_opset_import() = model.opset_import();
    onnx::GraphProto &graph = *single.mutable_graph();
    *graph.add_node() = node;
    bool isTyped = true;
    for (const std::string &id : std::set(node.input().begin(), node.input().end())) {
      if (id.empty())
        continue;
      declare(*graph.add_input(), id);
      isTyped &= typeOf(id).value_case() != onnx::TypeProto::VALUE_NOT_SET;
      if (auto value = shortValues.find(id); value != shortValues.end())
        *graph.add_initializer() = value->second;
    }
    if (isTyped)
      onnx::shape_inference::InferShapes(single, onnx::OpSchemaRegistry::Instance(),
                                         onnx::ShapeInferenceOptions(/*check_type_val=*/false,
                                                                     /*strict_mode_val=*/1,
                                                                     /*data_prop_val=*/true),
                                         &shapeValues);
    for (const std::string &id : node.output())
      types[id] = {};
    for (onnx::ValueInfoProto &value : *graph.mutable_value_info())
      types[value.name()] = withoutInventedNames(value.type());
  }

  /// Inference numbers unknown sizes afresh for each node, which would make unequal ones look
  /// equal.
  static onnx::TypeProto withoutInventedNames(onnx::TypeProto type) {
    if (type.tensor_type().has_shape())
      for (auto &axis : *type.mutable_tensor_type()->mutable_shape()->mutable_dim())
        if (axis.dim_param().starts_with("unk__"))
          axis.clear_dim_param();
    return type;
  }
};

static onnx::TypeProto tensorType(int elementType, const Shape &shape) {
  onnx::TypeProto type;
  type.mutable_tensor_type()->set_elem_type(elementType);
  onnx::TensorShapeProto &axes = *type.mutable_tensor_type()->mutable_shape();
  for (std::int64_t size : shape) {
    if (size < kOpen)
      refuse("no tensor can have the shape ", toString(shape), "; -1 leaves an axis open");
    if (auto *axis = axes.add_dim(); size != kOpen)
      axis->set_dim_value(size);
  }
  return type;
}

Builder::Builder() : draft(std::make_unique<Draft>()) {
  draft->model.set_producer_name("benday");
  graph().set_name("main");
}

Builder::Builder(const ModelFile &file) : draft(std::make_unique<Draft>()) {
  std::ignore = draft->model.ParseFromString(file.serialize()); // Which takes in external data.
  for (const auto &node : graph().node()) {
    for (const std::string &id : node.output())
      draft->types[id] = {};
    draft->rememberValue(node);
  }
  for (const auto &tensor : graph().initializer()) {
    draft->types[tensor.name()] =
        tensorType(tensor.data_type(), {tensor.dims().begin(), tensor.dims().end()});
    draft->rememberValue(tensor.name(), tensor);
  }
  try {
    onnx::shape_inference::InferShapes(draft->model);
  } catch (const std::runtime_error &error) {
    refuse(file.label(), ": ", error.what());
  }
  for (const auto *values : {&graph().input(), &graph().value_info(), &graph().output()})
    for (const auto &value : *values)
      draft->types[value.name()] = value.type();
}

Builder::Builder(Builder &&) noexcept = default;
Builder &Builder::operator=(Builder &&) noexcept = default;
Builder::~Builder() = default;

onnx::GraphProto &Builder::graph() const { return *draft->model.mutable_graph(); }

static std::optional<int> standardOpset(const onnx::ModelProto &model) {
  for (const auto &opset : model.opset_import())
    if (opset.domain().empty() || opset.domain() == "ai.onnx")
      return opset.version();
  return std::nullopt;
}

/// Declares `version` with the oldest file format that goes with it, which most runtimes can read.
static void importOpset(onnx::ModelProto &model, int version) {
  constexpr std::array kLastOpsetOfFormat = {18, 20, 22, 23, 24};
  model.set_ir_version(
      8 + std::ranges::count_if(kLastOpsetOfFormat, [&](int last) { return last < version; }));
  model.add_opset_import()->set_version(version);
}

int Builder::opset() const { return standardOpset(draft->model).value_or(kDefaultOpset); }

void Builder::useOpset(int version) {
  if (standardOpset(draft->model)) {
    if (version != opset())
      refuse("this builder uses opset ", opset(), ", so it cannot also use opset ", version,
             "; a model has one");
    return;
  }
  if (version < 6 || version > newestOpset())
    refuse("there is no opset ", version, " to build with; choose from 6 to ", newestOpset());
  importOpset(draft->model, version);
}

std::string Builder::freshId(const std::string &name) const {
  std::string stem;
  for (const std::string &scope : scopes)
    stem += scope + "/";
  stem += name;
  std::string id = stem;
  for (int i = 1; draft->types.contains(id); ++i)
    id = stem + "/" + std::to_string(i);
  return id;
}

void Builder::popNameScope() {
  if (!scopes.empty())
    scopes.pop_back();
}

void Builder::setGraphName(const std::string &name) { graph().set_name(name); }

std::string Builder::addInput(const std::string &name, DType dtype, const Shape &shape) {
  std::string id = freshId(name.empty() ? "input" : name);
  draft->types[id] = tensorType(static_cast<int>(dtype), shape);
  draft->declare(*graph().add_input(), id);
  return id;
}

std::string Builder::addInitializer(const std::string &name, const Array &value) {
  std::string id = addInput(name.empty() ? "init_input" : name, value.dtype, value.shape);
  onnx::TensorProto &tensor = *graph().add_initializer();
  tensor.set_name(id);
  writeTensor(tensor, value);
  draft->rememberValue(id, tensor);
  return id;
}

static onnx::AttributeProto makeAttribute(const std::string &name, const AttributeValue &value) {
  return std::visit(
      [&]<typename Value>(const Value &held) {
        if constexpr (std::is_same_v<Value, Array>) {
          onnx::TensorProto tensor;
          writeTensor(tensor, held);
          return onnx::MakeAttribute(name, std::move(tensor));
        } else {
          return onnx::MakeAttribute(name, held);
        }
      },
      value);
}

std::vector<std::string> Builder::addNode(const NodeSpec &spec) {
  useOpset(opset());
  const std::string &stem = spec.name.empty() ? spec.type : spec.name;
  onnx::NodeProto node;
  node.set_op_type(spec.type);
  node.mutable_input()->Assign(spec.inputs.begin(), spec.inputs.end());
  for (int i = 0; i < spec.outputCount; ++i)
    node.add_output(freshId(text(stem, ":", i)));
  node.set_name(freshId(stem + ":0")); // Runtimes want node names to be distinct.
  for (const auto &[name, value] : spec.attributes)
    *node.add_attribute() = makeAttribute(name, value);

  try {
    const onnx::OpSchema *schema = onnx::OpSchemaRegistry::Schema(spec.type, opset());
    if (!schema)
      refuse("there is no such operator");
    schema->Verify(node);
    draft->infer(node);
  } catch (const std::exception &error) {
    refuse("node \"", node.name(), "\" (", spec.type, ", opset ", opset(), "): ", error.what());
  }
  draft->rememberValue(node);
  *graph().add_node() = node;
  return {node.output().begin(), node.output().end()};
}

void Builder::addOutput(const std::string &id) {
  onnx::ValueInfoProto output;
  draft->declare(output, id);
  *graph().add_output() = std::move(output);
}

std::optional<DType> Builder::dtypeOf(const std::string &id) const {
  const DTypeInfo *info = findDType(draft->typeOf(id).tensor_type().elem_type());
  return info ? std::optional(info->dtype) : std::nullopt;
}

std::optional<Shape> Builder::shapeOf(const std::string &id) const {
  const onnx::TypeProto &type = draft->typeOf(id);
  return type.tensor_type().has_shape() ? std::optional(declaredShape(type)) : std::nullopt;
}

template <typename Field>
static std::vector<std::string> namesIn(const Field &field) {
  std::vector<std::string> names;
  for (const auto &entry : field)
    names.push_back(entry.name());
  return names;
}

std::vector<std::string> Builder::inputIds() const { return namesIn(graph().input()); }
std::vector<std::string> Builder::outputIds() const { return namesIn(graph().output()); }
std::vector<std::string> Builder::initializerIds() const { return namesIn(graph().initializer()); }

std::vector<std::string> Builder::valueIds() const {
  std::vector<std::string> ids;
  for (const auto &node : graph().node())
    std::ranges::remove_copy(node.output(), std::back_inserter(ids), "");
  return ids;
}

std::string Builder::serialize() const {
  if (standardOpset(draft->model))
    return draft->model.SerializeAsString();
  onnx::ModelProto model = draft->model;
  importOpset(model, kDefaultOpset);
  return model.SerializeAsString();
}

} // namespace benday
