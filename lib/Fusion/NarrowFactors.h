#pragma once

#include "benday/Dialect/Ops.h"

namespace benday::fusion {

/// Before: sum(x * broadcast(cast(w)))    After: sum(x * cast(broadcast(w)))
///
/// Weights of up to 16 bits stay narrow, and are decoded as they are loaded. That keeps the object
/// small, and a product that reads each weight only a few times waits for fewer bytes. Where many
/// rows read them it costs a little, so the busiest weights are widened beforehand within a budget.
/// A large table that is added or multiplied, as positions are, stays narrow too.
void readFactorsNarrow(Operation *function);

/// Gives each reader of a quantised tensor its own `benday.dequantize`, so that none is stored.
void dequantizeAtReaders(Operation *function);

/// The ops that decode such operands of `op`. They run with it even if they are constant.
SmallVector<Operation *> decodersOf(Operation *op);

} // namespace benday::fusion
