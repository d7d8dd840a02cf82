#pragma once

#include "benday/Formats/ModelFile.h"

namespace benday {

/// The model as it runs after training: nothing drops out, and batch norms use their running
/// statistics. Its inputs, outputs and weights stay as they are.
ModelFile inInferenceMode(const ModelFile &file);

/// A model that was exported from PyTorch in both modes has its graph for inference as an algorithm
/// of this name in its `training_info`. That graph also reads the main graph's initializers.
inline constexpr std::string_view kInferenceGraph = "benday.inference";
/// Such a model with that graph as the main one, or any other as it is.
ModelFile withInferenceGraph(const ModelFile &file);

} // namespace benday
