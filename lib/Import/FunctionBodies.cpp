#include "FunctionBodies.h"

#include "benday/Support/Error.h"

#include "onnx/defs/schema.h"

namespace benday::importing {

static const onnx::OpSchema *schemaOf(const onnx::NodeProto &node, int64_t opset) {
  if (opset > INT32_MAX)
    return nullptr;
  return onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset),
                                        node.domain() == "ai.onnx" ? "" : node.domain());
}

bool hasFunctionBody(const onnx::NodeProto &node, int64_t opset) {
  const onnx::OpSchema *schema = schemaOf(node, opset);
  return schema && (schema->HasFunction() || schema->HasContextDependentFunction());
}

static onnx::TypeProto typeProtoOf(Tensor x) {
  onnx::TypeProto type;
  if (!x)
    return type;
  type.mutable_tensor_type()->set_elem_type(static_cast<int>(x.dtype()));
  onnx::TensorShapeProto *shape = type.mutable_tensor_type()->mutable_shape();
  for (const Size &size : x.shape())
    if (auto *axis = shape->add_dim(); size.isFixed())
      axis->set_dim_value(size.fixed());
  return type;
}

static onnx::FunctionProto genericBody(const onnx::OpSchema &schema, const onnx::NodeProto &node,
                                       ArrayRef<Tensor> inputs) {
  onnx::FunctionProto body;
  std::vector<onnx::TypeProto> types;
  llvm::append_range(types, llvm::map_range(inputs, typeProtoOf));
  try {
    schema.Verify(node);
    if (const onnx::FunctionProto *fixed = schema.HasFunction() ? schema.GetFunction() : nullptr)
      return *fixed;
    if (schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(node, types), body))
      return body;
  } catch (const std::exception &error) {
    refuse("it does not follow ONNX's schema: ", error.what());
  }
  refuse("these attributes and input types are not supported; check them against ONNX's schema");
}

/// Gives the attributes of `inner` that refer to those of `outer` their values.
static void bindAttributes(onnx::NodeProto &inner, const onnx::NodeProto &outer,
                           const onnx::OpSchema &schema) {
  google::protobuf::RepeatedPtrField<onnx::AttributeProto> attributes;
  attributes.Swap(inner.mutable_attribute());
  for (const onnx::AttributeProto &attribute : attributes) {
    const onnx::AttributeProto *value = &attribute;
    if (const std::string &name = attribute.ref_attr_name(); !name.empty()) {
      auto given = llvm::find_if(outer.attribute(), [&](auto &one) { return one.name() == name; });
      value =
          given != outer.attribute().end() ? &*given : &schema.attributes().at(name).default_value;
    }
    if (value->type() == onnx::AttributeProto::UNDEFINED)
      continue;
    onnx::AttributeProto *bound = inner.add_attribute();
    *bound = *value;
    bound->set_name(attribute.name());
  }
}

onnx::FunctionProto instantiateBody(const onnx::NodeProto &node, int64_t opset,
                                    ArrayRef<Tensor> inputs) {
  const onnx::OpSchema &schema = *schemaOf(node, opset);
  onnx::FunctionProto body = genericBody(schema, node, inputs);
  for (onnx::NodeProto &inner : *body.mutable_node()) {
    bindAttributes(inner, node, schema);
    for (auto [index, formal] : llvm::enumerate(body.input()))
      if (index >= inputs.size() || !inputs[index])
        std::ranges::replace(*inner.mutable_input(), formal, std::string());
  }
  return body;
}

std::optional<int64_t> inputOfSameType(const onnx::NodeProto &node, int64_t opset, int64_t index) {
  const onnx::OpSchema &schema = *schemaOf(node, opset);
  for (auto [position, formal, name] :
       llvm::zip(llvm::seq(node.input_size()), schema.inputs(), node.input()))
    if (!name.empty() && index < std::ssize(schema.outputs()) &&
        formal.GetTypeStr() == schema.outputs()[index].GetTypeStr())
      return position;
  return std::nullopt;
}

} // namespace benday::importing
