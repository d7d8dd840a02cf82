#pragma once

#include "../GraphWriter.h"

namespace benday::formats {

/// Writes an RNN, GRU or LSTM of the domain ai.benday in standard operators, with the same outputs.
/// Declares an input and an output for each state of a stateful one.
void writeStandardRecurrent(GraphWriter &graph, const onnx::NodeProto &node);

} // namespace benday::formats
