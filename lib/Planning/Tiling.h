// The tiles of kernels. They follow from shapes, strides and the machine, through an estimate of
// cycles.
#pragma once

#include "Kernel.h"

namespace benday::planning {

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
  /// How many rows share the last vector.
  int64_t folds = 1;
  /// The terms to pack into panels, as indices into the kernel's accesses.
  Ints packed;
  double cycles = 0;
};

/// The cheapest tiling, or the one at `rank` from there. It keeps `kernel.schedule.lanes` if that
/// is set.
Tiling chooseTiling(const Kernel &kernel, const Machine &machine, int64_t rank = 1);

} // namespace benday::planning
