// A reader does not give up at a layer that it cannot read. It writes a stand-in node, for that
// layer and for each that follows from it, so that the rest of the model can still be computed.
#pragma once

#include "benday/Formats/ModelFile.h"

#include <optional>

namespace onnx {
class NodeProto;
} // namespace onnx

namespace benday {

/// Of a stand-in: why its layer was not read, which is empty if it only follows from such a layer.
/// Nothing for any other node.
std::optional<std::vector<std::string>> faultsOf(const onnx::NodeProto &node);

/// Refuses, in one list, the unread layers that `tensors` need. No tensors stand for the outputs.
void requireLayersRead(const ModelFile &model, const std::vector<std::string> &tensors = {});

} // namespace benday
