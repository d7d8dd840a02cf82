#include "Messages.h"

#include "TensorData.h"
#include "benday/Support/Error.h"

#include "onnx/defs/attr_proto_util.h"

namespace benday::formats {

onnx::TypeProto tensorType(int elementType, const Sizes &shape) {
  onnx::TypeProto type;
  type.mutable_tensor_type()->set_elem_type(elementType);
  onnx::TensorShapeProto &axes = *type.mutable_tensor_type()->mutable_shape();
  for (const Size &size : shape) {
    if (size.isFixed() && size.fixed() < -1)
      refuse("no tensor can have the shape ", toString(shape), "; -1 leaves an axis open");
    if (auto *axis = axes.add_dim(); size.isFixed() && size != -1)
      axis->set_dim_value(size.fixed());
  }
  return type;
}

void eraseAttribute(onnx::NodeProto &node, std::string_view name) {
  auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  if (found != node.attribute().end())
    node.mutable_attribute()->erase(found);
}

void setAttribute(onnx::NodeProto &node, const std::string &name, const AttributeValue &value) {
  eraseAttribute(node, name);
  *node.add_attribute() = std::visit(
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

} // namespace benday::formats
