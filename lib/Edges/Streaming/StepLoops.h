// Recurrent layers that a converter wrote as a Loop or a Scan.
#pragma once

#include "benday/Dialect/Tensor.h"

namespace benday::edges {

/// Replaces `loop` with one that takes as a sequence what it looked up by the number of its trip,
/// and that keeps only the states and sequences that bear on a result.
void simplifyLoop(ScanOp loop);

} // namespace benday::edges
