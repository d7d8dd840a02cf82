#pragma once

#include "benday/Dialect/Ops.h"

namespace benday::fusion {

/// Computes block by block what is only read in a few equal blocks of columns, as the gates of a
/// cell are. The blocks then fuse with each other and with what combines them.
void separateGates(Operation *function);

} // namespace benday::fusion
