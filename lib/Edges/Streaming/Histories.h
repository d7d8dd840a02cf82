#pragma once

#include "benday/Dialect/Ops.h"

namespace benday::edges {

/// Gives a convolution or a padding a `kHistoryAttr`, for a state called NODE/`role`. The last
/// `margin` steps of its operand come again in the next call.
void planHistory(Operation *op, int64_t axis, int64_t steps, const char *role = "history",
                 int64_t margin = 0);

} // namespace benday::edges
