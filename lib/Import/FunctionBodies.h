// Operators without an entry, which ONNX's schemas define in terms of other operators.
#pragma once

#include "benday/Dialect/Tensor.h"

namespace onnx {
class FunctionProto;
class NodeProto;
} // namespace onnx

namespace benday::importing {

bool hasFunctionBody(const onnx::NodeProto &node, int64_t opset);

/// The body for this node and its `inputs` (null where left out), with its attributes filled in.
onnx::FunctionProto instantiateBody(const onnx::NodeProto &node, int64_t opset,
                                    ArrayRef<Tensor> inputs);

/// An input of the node that the schema gives the same type as its output `index`.
std::optional<int64_t> inputOfSameType(const onnx::NodeProto &node, int64_t opset, int64_t index);

} // namespace benday::importing
