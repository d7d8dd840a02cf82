#pragma once

#include "onnx/onnx_pb.h"

namespace benday::formats {

/// Replaces each call of a local function with the function's body. In the Nth call, a tensor or
/// node of the body gets "__N" after its name.
///
/// ONNX's own inliner drops the defaults of attributes, and converts a body to the model's opset
/// or fails to. Here each node keeps the opset of its function.
void inlineLocalFunctions(onnx::ModelProto &model, const std::string &label);

} // namespace benday::formats
