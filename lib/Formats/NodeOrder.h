#pragma once

#include "onnx/onnx_pb.h"

namespace benday::formats {

/// Moves each node of `graph` and its subgraphs behind those that it reads from, and refuses a
/// cycle. ONNX asks for this order, but tools that append nodes do not keep it. A graph that is in
/// order stays as it is.
void sortNodes(onnx::GraphProto &graph, const std::string &label);

} // namespace benday::formats
