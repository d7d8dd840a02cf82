#pragma once

#include "benday/Formats/ModelFile.h"

namespace benday {

/// The bytes of a model that other runtimes can run, and that passes ONNX's full check. The
/// operators of ai.benday are written out in standard ones. Each state of a stateful layer becomes
/// a further input "NODE/h" and output "NODE/h_next". `shapes` fix those of inputs.
std::string serializeAsStandardOnnx(const ModelFile &file,
                                    const std::map<std::string, Sizes> &shapes);

} // namespace benday
