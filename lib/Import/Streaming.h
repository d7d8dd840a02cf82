// Windows that slide along time: their history in a stream, and their form along the extent.
#pragma once

#include "GraphImporter.h"

namespace benday {

/// Gives each causal window the steps of the previous chunk in place of its padding. Refuses a
/// graph whose `outputs` would then depend on how a sequence is cut into chunks.
void carryHistories(GraphImporter &importer, ArrayRef<Value> outputs);

/// If `op` slides a window along the run-time extent, gathers the window's elements into channels
/// so that it no longer does. `history`, if given, stands in for the padding in front.
void unrollAlongExtent(Builder &builder, ConvOp op, Tensor history = {});

} // namespace benday
