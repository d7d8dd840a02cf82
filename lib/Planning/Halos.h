// Bands across a window that overlaps. Each band computes all the rows that its windows read, so
// the few that two bands share, the halo, are computed twice, and no band waits for another.
#pragma once

#include "Bands.h"

namespace benday::planning {

/// Consecutive kernels that write a buffer, such as a convolution and its padding, and then the one
/// that slides a window over it.
struct Halo {
  /// Writes `count` rows from `first` on, with `unit` indices of `axis` for each.
  struct Writer {
    int64_t first = 0, count = 1;
    std::optional<int64_t> axis;
    int64_t unit = 1;
  };

  /// Of the reader's rows, for so many indices of its axis.
  int64_t rowsFor(int64_t indices) const { return (indices - 1) * rowsPerIndex + windowRows; }

  Value memory;
  SmallVector<Writer> writers;
  /// In elements.
  int64_t pitch = 0;
  int64_t rowsPerIndex = 1, windowRows = 1;
  /// Of the reader and the kernels after it.
  Banding banding;
};

/// The halo that begins with the first of `kernels`, if bands across it save cycles.
std::optional<Halo> findHalo(ArrayRef<Kernel> kernels, IsUsedOnlyBy isUsedOnlyBy,
                             const Machine &machine);

} // namespace benday::planning
