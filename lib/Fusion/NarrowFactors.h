#pragma once

#include "benday/Dialect/Ops.h"

namespace benday::fusion {

/// Before: sum(x * broadcast(cast(w)))    After: sum(x * cast(broadcast(w)))
///
/// A product that reads each of its weights only a few times waits for their bytes, so weights of
/// 16 bits stay narrow and are converted as they are loaded. Where many rows read them, converting
/// them once is faster.
void readFactorsNarrow(Operation *function);

/// Whether `value` is such a conversion. It runs with its product even if it is constant.
bool isNarrowFactor(Value value);

} // namespace benday::fusion
