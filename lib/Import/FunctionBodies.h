// Operators without an entry, which ONNX's schemas define in terms of other operators.
#pragma once

#include "benday/Dialect/Tensor.h"

namespace onnx {
class FunctionProto;
class NodeProto;
} // namespace onnx

namespace benday {

bool hasFunctionBody(const onnx::NodeProto &node, int64_t opset);

/// The body for this node and its `inputs` (null where left out), with its attributes filled in.
onnx::FunctionProto instantiateBody(const onnx::NodeProto &node, int64_t opset,
                                    ArrayRef<Tensor> inputs);

} // namespace benday
