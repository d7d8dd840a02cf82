#pragma once

#include "onnx/onnx_pb.h"

namespace benday {

/// Refuses a model with too many nodes or too deep a nesting, as it would be with its functions
/// inlined. A small file can describe a vast graph in that way.
void requireBoundedGraph(const onnx::ModelProto &model, const std::string &label);

/// Refuses a model in the text syntax that would overflow the stack of ONNX's parser.
void requireShallowText(std::string_view source, const std::string &label);

} // namespace benday
