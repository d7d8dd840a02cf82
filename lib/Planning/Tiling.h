// The tiles of kernels. They follow from shapes, strides and the vector unit, through an
// estimate of cycles, and never from what layer a kernel came from.
#pragma once

#include "Kernel.h"

#include "benday/Target/Target.h"

namespace benday::planning {

// The cores that matter have two ports each for loads and for arithmetic, and an FMA takes four
// cycles. So eight accumulators keep them busy.
inline constexpr double kPorts = 2;
inline constexpr int64_t kLatency = 4;
inline constexpr int64_t kBusyAccumulators = 8;
/// A sum of this many steps is unrolled.
inline constexpr int64_t kShortSum = 4;

/// The block of results that is kept in registers: `rowCount` rows of `vectors` vectors.
struct Tiling {
  int64_t lanes = Schedule::kNone;
  int64_t rows = Schedule::kNone;
  /// Short axes that the tile covers whole, each multiplying its rows.
  Ints wholeRows;
  int64_t width = 1;
  int64_t vectors = 1;
  int64_t rowCount = 1;
  /// The terms to pack into panels, as indices into the kernel's accesses.
  Ints packed;
  double cycles = 0;
};

/// The cheapest tiling. It keeps `kernel.schedule.lanes` if that is set.
Tiling chooseTiling(const Kernel &kernel, const VectorUnit &unit);

} // namespace benday::planning
