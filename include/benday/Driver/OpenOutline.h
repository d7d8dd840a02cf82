#pragma once

#include "benday/Driver/Compiler.h"

namespace benday {

/// The outline with a symbol for each axis that is still open, so that the outputs' sizes are
/// formulas. A symbol has its axis's name in the file, or else one such as "x_0".
Outline outlineWithOpenAxes(const ModelFile &model, CompileOptions options);

} // namespace benday
