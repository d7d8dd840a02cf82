#pragma once

#include "benday/Dialect/Tensor.h"

namespace benday::fusion {

/// Where `op` keeps a small part of the rows that a gather has copied, as the shrinking of an image
/// does, one gather of just that part. Otherwise null.
Tensor gatherOnlyWhatIsKept(Builder &builder, Operation *op);

/// The sum of a row's and a column's index by which `op` gathers, if any. As a constant, it would
/// be far larger than the two.
Operation *gridOfIndices(Operation *op);

} // namespace benday::fusion
