// The schedules of kernels. They follow from shapes, strides and the vector unit, through an
// estimate of cycles, and never from what layer a kernel came from.
#pragma once

#include "Kernel.h"

#include "benday/Target/Target.h"

namespace benday {

/// The block of results that is kept in registers: `rowCount` rows of `vectors` vectors.
struct Tiling {
  int64_t lanes = Schedule::kNone;
  int64_t rows = Schedule::kNone;
  int64_t width = 1;
  int64_t vectors = 1;
  int64_t rowCount = 1;
  /// The terms to pack into panels, as indices into the kernel's accesses.
  Ints packed;
  double cycles = 0;
};

/// The cheapest tiling. It keeps `kernel.schedule.lanes` if that is set.
Tiling chooseTiling(const Kernel &kernel, const VectorUnit &unit);

/// Makes `tiling` the kernel's schedule, and nests the parallel loops to suit the cache.
void applyTiling(Kernel &kernel, const Tiling &tiling, const VectorUnit &unit);

/// Unrolls the innermost reduction where it is short, or where a small tile would wait on itself.
void unrollReduction(Kernel &kernel, const VectorUnit &unit);

/// Divides an axis among threads, if each gets enough work to pay for waking it.
void splitAmongThreads(Kernel &kernel, double cycles, int64_t threads);

} // namespace benday
