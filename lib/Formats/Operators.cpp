#include "benday/Formats/Operators.h"

#include "benday/Support/Resources.h"

#include "onnx/defs/schema.h"

namespace benday {

static std::optional<AttributeValue> valueOf(const onnx::AttributeProto &attribute) {
  auto toVector = [](const auto &field) { return std::vector(field.begin(), field.end()); };
  switch (attribute.type()) {
  case onnx::AttributeProto::INT:
    return attribute.i();
  case onnx::AttributeProto::FLOAT:
    return attribute.f();
  case onnx::AttributeProto::STRING:
    return attribute.s();
  case onnx::AttributeProto::INTS:
    return toVector(attribute.ints());
  case onnx::AttributeProto::FLOATS:
    return toVector(attribute.floats());
  case onnx::AttributeProto::STRINGS:
    return toVector(attribute.strings());
  default:
    return std::nullopt;
  }
}

static InputSchema describeOperand(const onnx::OpSchema::FormalParameter &input) {
  InputSchema result{input.GetName(), input.GetOption() == onnx::OpSchema::Optional, {}};
  for (onnx::DataType type : input.GetTypes())
    result.types.insert(*type);
  return result;
}

static OperatorSchema describeOperator(const onnx::OpSchema &schema) {
  OperatorSchema result{.type = schema.Name(), .version = schema.since_version()};
  std::ranges::transform(schema.inputs(), std::back_inserter(result.inputs), describeOperand);
  std::ranges::transform(schema.outputs(), std::back_inserter(result.outputs), describeOperand);
  for (const auto &[name, attribute] : schema.attributes())
    result.attributes.push_back({name, onnx::AttributeProto::AttributeType_Name(attribute.type),
                                 attribute.required, valueOf(attribute.default_value)});
  std::ranges::sort(result.attributes, {}, &AttributeSchema::name);
  if (schema.min_output() == schema.max_output())
    result.outputCount = schema.min_output();
  return result;
}

static const onnx::OpSchema *findSchema(const std::string &type, int opset) {
  // ONNX builds its schemas at first use, and leaves out for good those that it has no memory for.
  requireRoom("looking up an operator");
  const onnx::OpSchema *schema = onnx::OpSchemaRegistry::Schema(type, opset, onnx::ONNX_DOMAIN);
  return schema && !schema->Deprecated() ? schema : nullptr;
}

int newestOpset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance()
      .Map()
      .at(onnx::ONNX_DOMAIN)
      .second;
}

std::vector<OperatorSchema> operatorSchemas(int opset) {
  std::vector<OperatorSchema> result;
  requireRoom("looking up an operator");
  for (const onnx::OpSchema &newest : onnx::OpSchemaRegistry::get_all_schemas())
    if (const onnx::OpSchema *schema = findSchema(newest.Name(), opset);
        schema && newest.domain() == onnx::ONNX_DOMAIN)
      result.push_back(describeOperator(*schema));
  return result;
}

OperatorSchema operatorSchema(const std::string &type, int opset) {
  const onnx::OpSchema *schema = findSchema(type, opset);
  if (!schema)
    refuse("opset ", opset, " has no operator ", type);
  return describeOperator(*schema);
}

} // namespace benday
