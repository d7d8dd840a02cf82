#pragma once

#include "benday/Formats/ModelFile.h"

namespace benday {

/// The model as it runs after training: nothing drops out, and batch norms use their running
/// statistics. Its inputs, outputs and weights stay as they are.
ModelFile inInferenceMode(const ModelFile &file);

} // namespace benday
