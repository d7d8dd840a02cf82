#pragma once

#include "benday/Dialect/Upstream.h"

namespace benday::codegen {

/// Replaces each float32 exp, expm1, tanh and erf within `root` with arithmetic that is right to
/// within four units in the last place. MLIR's own formulas take up to three times the
/// instructions.
void expandActivations(mlir::Operation *root);

} // namespace benday::codegen
