#pragma once

#include "Layer.h"

namespace benday::formats::keras {

/// The inputs of a model, with the names, types and shapes that its config declares.
std::vector<TensorInfo> declaredInputs(const Layer &model);
/// For each output of a model, the layer that gives it. A Sequential lists its last layer once.
std::vector<std::string> outputLayers(const Layer &model);

} // namespace benday::formats::keras
