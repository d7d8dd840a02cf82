// Fills in the fields of ONNX's messages.
#pragma once

#include "benday/Formats/Operators.h"

#include "onnx/onnx_pb.h"

namespace benday::formats {

/// `kOpen` leaves an axis open.
onnx::TypeProto tensorType(int elementType, const Shape &shape);

void setAttribute(onnx::NodeProto &node, const std::string &name, const AttributeValue &value);
void eraseAttribute(onnx::NodeProto &node, std::string_view name);

} // namespace benday::formats
