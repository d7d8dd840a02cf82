#pragma once

#include "benday/Dialect/Upstream.h"

namespace benday::codegen {

/// Replaces each `plan.add_dot` within `root` with the instructions of its machine's `DotUnit`, or
/// with plain arithmetic where that has none for it.
void selectDots(mlir::Operation *root);

} // namespace benday::codegen
