// Fills in the fields of ONNX's messages.
#pragma once

#include "benday/Formats/Operators.h"

#include "onnx/onnx_pb.h"

namespace benday::formats {

/// An axis is open unless its size is fixed. As in PopART, -1 leaves it open too.
onnx::TypeProto tensorType(int elementType, const Sizes &shape);

void setAttribute(onnx::NodeProto &node, const std::string &name, const AttributeValue &value);
void eraseAttribute(onnx::NodeProto &node, std::string_view name);

} // namespace benday::formats
