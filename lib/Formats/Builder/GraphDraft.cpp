#include "GraphDraft.h"

#include "../TensorData.h"
#include "benday/Formats/Opsets.h"
#include "benday/Support/Error.h"

#include "onnx/defs/attr_proto_util.h"
#include "onnx/shape_inference/implementation.h"

namespace benday::formats {

/// Values that decide shapes are short. Longer ones are kept out of ONNX's inference.
constexpr std::int64_t kMaxShapeOperand = 64;

static bool isFixed(const onnx::TypeProto &type) {
  return type.tensor_type().elem_type() != 0 && type.tensor_type().has_shape() &&
         declaredShape(type).isFixed();
}

GraphDraft::GraphDraft(OutputFinder findOutputs)
    : header(std::make_shared<onnx::ModelProto>()), findOutputs(std::move(findOutputs)) {
  header->set_producer_name("benday");
  graph.set_name("main");
}

GraphDraft::GraphDraft(const ModelFile &file, OutputFinder findOutputs)
    : GraphDraft(std::move(findOutputs)) {
  *header = file.selfContained();
  mergeOpsetImports(*header);
  graph = std::move(*header->mutable_graph());
  header->clear_graph();
  for (const auto &input : graph.input())
    define(input.name()).type = input.type();
  for (const auto &tensor : graph.initializer())
    define(tensor.name()) = {tensorType(tensor.data_type(), dimsOf(tensor)), nullptr, &tensor};
}

GraphDraft::GraphDraft(std::shared_ptr<GraphDraft> parent)
    : parent(std::move(parent)), header(this->parent->header),
      findOutputs(this->parent->findOutputs) {
  graph.set_name("subgraph");
}

static std::optional<int> opsetIn(const onnx::ModelProto &model, const std::string &domain) {
  for (const auto &opset : model.opset_import())
    if (opset.domain() == domain || (domain.empty() && opset.domain() == "ai.onnx"))
      return opset.version();
  return std::nullopt;
}

static void addOpset(onnx::ModelProto &model, const std::string &domain, int version) {
  if (opsetIn(model, domain))
    return;
  onnx::OperatorSetIdProto &opset = *model.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
  // The oldest file format that goes with the opset is the one that most runtimes can read.
  constexpr std::array kLastOpsetOfFormat = {18, 20, 22, 23, 24};
  if (domain.empty())
    model.set_ir_version(
        8 + std::ranges::count_if(kLastOpsetOfFormat, [&](int last) { return last < version; }));
}

std::optional<int> GraphDraft::fixedOpset() const { return opsetIn(*header, ""); }

void GraphDraft::importOpset(const std::string &domain, int version) {
  addOpset(*header, domain, version);
}

onnx::ModelProto GraphDraft::modelOf(onnx::GraphProto body) const {
  onnx::ModelProto model = *header;
  addOpset(model, "", popart::Builder::kDefaultOpset);
  *model.mutable_graph() = std::move(body);
  return model;
}

onnx::GraphProto GraphDraft::finishedGraph() const {
  onnx::GraphProto copy = graph;
  for (onnx::ValueInfoProto &output : *copy.mutable_output())
    if (const Known *known = find(output.name());
        known && known->type.has_tensor_type() && (isFixed(known->type) || !output.has_type()))
      *output.mutable_type() = known->type;
  return copy;
}

const GraphDraft::Known *GraphDraft::find(const std::string &id) const {
  if (auto found = tensors.find(id); found != tensors.end())
    return &found->second;
  return parent ? parent->find(id) : nullptr;
}

GraphDraft::Known &GraphDraft::define(const std::string &id) {
  for (GraphDraft *outer = parent.get(); outer; outer = outer->parent.get())
    outer->idsOfDescendants.insert(id);
  return tensors[id];
}

std::string GraphDraft::freshId(const std::string &stem) const {
  std::string id = stem;
  for (int i = 1; sees(id) || idsOfDescendants.contains(id); ++i)
    id = stem + "/" + std::to_string(i);
  return id;
}

const onnx::TypeProto &GraphDraft::typeOf(const std::string &id) const {
  const Known *known = find(id);
  if (!known)
    refuse("there is no tensor \"", id, "\"; pass an id that this builder has returned");
  return known->type;
}

std::optional<DType> GraphDraft::dtypeOf(const std::string &id) const {
  const DTypeInfo *info = findDType(typeOf(id).tensor_type().elem_type());
  return info ? std::optional(info->dtype) : std::nullopt;
}

std::optional<Shape> GraphDraft::shapeOf(const std::string &id) const {
  const onnx::TypeProto &type = typeOf(id);
  Sizes shape = declaredShape(type);
  std::ranges::replace(shape, kOpen, Size(-1));
  return type.tensor_type().has_shape() ? std::optional(shape.fixed()) : std::nullopt;
}

std::optional<Shape> GraphDraft::fixedShapeOf(const std::string &id) const {
  return isFixed(typeOf(id)) ? shapeOf(id) : std::nullopt;
}

void GraphDraft::addInput(const std::string &id, const onnx::TypeProto &type) {
  onnx::ValueInfoProto &input = *graph.add_input();
  input.set_name(id);
  if (type.has_tensor_type())
    *input.mutable_type() = type;
  define(id).type = type;
}

void GraphDraft::addInitializer(onnx::TensorProto tensor) {
  const onnx::TensorProto &kept = *graph.add_initializer() = std::move(tensor);
  define(kept.name()) = {tensorType(kept.data_type(), dimsOf(kept)), nullptr, &kept};
}

void GraphDraft::addUncheckedNode(const onnx::NodeProto &node) {
  const onnx::NodeProto &kept = *graph.add_node() = node;
  for (const std::string &id : kept.output())
    if (!id.empty())
      define(id) = {.producer = &kept};
}

void GraphDraft::addNode(const onnx::NodeProto &node) {
  Types types = infer(node);
  addUncheckedNode(node);
  for (int i = 0; i < node.output_size(); ++i)
    if (!node.output(i).empty())
      tensors[node.output(i)].type = types[i];
}

void GraphDraft::removeNodesFrom(int first) {
  for (; graph.node_size() > first; graph.mutable_node()->RemoveLast())
    for (const std::string &id : graph.node().rbegin()->output()) {
      tensors.erase(id);
      shapeValues.erase(id);
    }
}

/// The inputs of `node`, and the tensors that its graphs take from outside.
static std::set<std::string> tensorsReadBy(const onnx::NodeProto &node) {
  std::set<std::string> ids(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto &attribute : node.attribute()) {
    std::set<std::string> free;
    for (const auto &inner : attribute.g().node())
      free.merge(tensorsReadBy(inner));
    for (const auto &inner : attribute.g().node())
      for (const std::string &id : inner.output())
        free.erase(id);
    for (const auto &input : attribute.g().input())
      free.erase(input.name());
    for (const auto &tensor : attribute.g().initializer())
      free.erase(tensor.name());
    ids.merge(free);
  }
  ids.erase("");
  return ids;
}

onnx::GraphProto GraphDraft::excerpt(const onnx::NodeProto &node,
                                     const std::set<std::string> &computed,
                                     std::int64_t longestValue) const {
  onnx::GraphProto part;
  std::set<std::string> present;
  std::function<void(const onnx::NodeProto &)> include = [&](const onnx::NodeProto &reader) {
    for (const std::string &id : tensorsReadBy(reader)) {
      const onnx::TypeProto &type = typeOf(id);
      const Known &known = *find(id);
      if (!present.insert(id).second)
        continue;
      if (computed.contains(id)) {
        present.insert(known.producer->output().begin(), known.producer->output().end());
        include(*known.producer);
        continue;
      }
      onnx::ValueInfoProto &input = *part.add_input();
      input.set_name(id);
      *input.mutable_type() = type;
      const onnx::TensorProto *value = known.initializer;
      if (known.producer && known.producer->op_type() == "Constant")
        if (const onnx::AttributeProto *attribute = findAttribute(*known.producer, "value"))
          value = &attribute->t();
      if (value && elementCount(dimsOf(*value)) <= longestValue)
        (*part.add_initializer() = *value).set_name(id);
    }
    *part.add_node() = reader;
  };
  include(node);
  return part;
}

GraphDraft::Types GraphDraft::inferWithOnnx(const onnx::NodeProto &node) {
  Types types(node.output_size());
  onnx::ModelProto single = modelOf(excerpt(node, {}, kMaxShapeOperand));
  if (!std::ranges::all_of(single.graph().input(), [](const onnx::ValueInfoProto &input) {
        return input.type().has_tensor_type();
      }))
    return types;
  onnx::shape_inference::InferShapes(single, onnx::OpSchemaRegistry::Instance(),
                                     onnx::ShapeInferenceOptions(/*check_type_val=*/false,
                                                                 /*strict_mode_val=*/1,
                                                                 /*data_prop_val=*/true),
                                     &shapeValues);
  for (onnx::ValueInfoProto &value : *single.mutable_graph()->mutable_value_info()) {
    // Unknown sizes are numbered afresh for each node, which would make unequal ones look equal.
    if (value.type().tensor_type().has_shape())
      for (auto &axis :
           *value.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim())
        if (axis.dim_param().starts_with("unk__"))
          axis.clear_dim_param();
    if (auto found = std::ranges::find(node.output(), value.name()); found != node.output().end())
      types[found - node.output().begin()] = value.type();
  }
  return types;
}

/// Unset if the answer depends on something that only the session or the caller can tell.
std::optional<GraphDraft::Types> GraphDraft::inferWithImporter(const onnx::NodeProto &node) const {
  // The excerpt grows towards the inputs for as long as the importer asks for values.
  for (std::set<std::string> computed;;) {
    onnx::GraphProto part = excerpt(node, computed, std::numeric_limits<std::int64_t>::max());
    if (!std::ranges::all_of(part.input(), isFixed, &onnx::ValueInfoProto::type))
      return std::nullopt;
    for (const std::string &id : node.output())
      if (!id.empty())
        part.add_output()->set_name(id);
    Outcome outputs = attempt([&] {
      return findOutputs(ModelFile::parse(modelOf(std::move(part)).SerializeAsString(), "builder"));
    });
    if (!outputs.needs(Need::Values)) {
      Types types(node.output_size());
      for (const TensorInfo &output : outputs.value())
        types[std::ranges::find(node.output(), output.name) - node.output().begin()] =
            tensorType(static_cast<int>(output.dtype), output.shape);
      return types;
    }
    auto include = [&](const std::string &id) {
      return sees(id) && find(id)->producer && computed.insert(id).second;
    };
    if (const Need &need = outputs.refusal().need;
        need.names.empty() || !std::ranges::all_of(need.names, include))
      return std::nullopt;
  }
}

GraphDraft::Types GraphDraft::infer(const onnx::NodeProto &node) {
  if (!node.domain().empty() && node.domain() != "ai.onnx")
    return inferWithImporter(node).value_or(Types(node.output_size()));

  auto describe = [&](const char *cause) {
    return text("node \"", node.name(), "\" (", node.op_type(), ", opset ", opset(), "): ", cause);
  };
  try {
    const onnx::OpSchema *schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset());
    if (!schema)
      refuse("there is no such operator");
    schema->Verify(node);
    for (const std::string &id : tensorsReadBy(node))
      std::ignore = typeOf(id);
  } catch (const std::exception &error) {
    refuse(describe(error.what()));
  }

  Types types;
  try {
    types = inferWithOnnx(node);
  } catch (const std::exception &error) {
    // ONNX's inference also fails on some nodes that have a meaning, so the importer decides.
    if (std::optional<Types> imported = inferWithImporter(node))
      return *imported;
    refuse(describe(error.what()));
  }
  if (std::ranges::all_of(types, isFixed))
    return types;
  try {
    return inferWithImporter(node).value_or(types);
  } catch (const Error &) {
    return types; // It is valid ONNX, which may be meant for another runtime.
  }
}

} // namespace benday::formats
