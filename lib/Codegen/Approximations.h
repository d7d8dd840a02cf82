#pragma once

#include "benday/Dialect/Upstream.h"

namespace benday::codegen {

/// Replaces the functions that would be a call or an instruction for each lane with arithmetic on
/// whole vectors. MLIR's own formulas take up to three times the instructions.
void expandFunctions(mlir::ModuleOp module);

} // namespace benday::codegen
