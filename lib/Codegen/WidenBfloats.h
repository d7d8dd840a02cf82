#pragma once

#include "benday/Dialect/Upstream.h"

namespace benday::codegen {

/// With SSE or AVX2, widens each vector of bfloat16 by one shuffle. LLVM would take a shuffle and a
/// shift, for which a product with few rows has no port to spare.
void widenBfloatsByShuffles(mlir::Operation *root);

} // namespace benday::codegen
