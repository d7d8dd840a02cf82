// The loops around a kernel's tile: how they nest, unroll, look ahead and divide among threads.
#pragma once

#include "Tiling.h"

namespace benday::planning {

/// Makes `tiling` the kernel's schedule, and nests the parallel loops to suit the cache.
void applyTiling(Kernel &kernel, const Tiling &tiling, const VectorUnit &unit);

/// Unrolls the innermost reduction where it is short, or where a small tile would wait on itself
/// or on the counting of the loop.
void unrollReduction(Kernel &kernel, const VectorUnit &unit);

/// Has a long sum in float32 start from zero now and then, and add up those shorter sums. Equal
/// terms all round the same way, so the error of one accumulator grows with their number.
void restartLongSums(Kernel &kernel);

/// Has every other step of a recurrence read its weights last panel first. That panel is the one
/// which the step before has left in the cache.
void alternatePanels(Kernel &kernel, const VectorUnit &unit);

/// Divides an axis among threads, if each gets enough work to pay for waking it.
void splitAmongThreads(Kernel &kernel, double cycles, int64_t threads);

} // namespace benday::planning
