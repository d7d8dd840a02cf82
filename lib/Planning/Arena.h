// Lets buffers that are never alive together share their bytes.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

namespace benday::planning {

/// A buffer that is alive from the moment `first` to the moment `last`; at first, never.
struct Lifetime {
  std::int64_t bytes = 0;
  std::int64_t first = std::numeric_limits<std::int64_t>::max();
  std::int64_t last = 0;
  std::int64_t offset = 0;
};

/// Each in the lowest gap among those alive with it, in the best of a few orders. Returns the
/// arena's bytes.
std::int64_t assignOffsets(std::span<Lifetime> lifetimes);

/// For buffers whose lengths only a call tells. Largest first, each goes on the first shelf that is
/// free for all its life, and gets that shelf's number as its `offset`. Returns their count.
std::int64_t assignShelves(std::span<Lifetime> lifetimes);

/// The most bytes that are alive at once, which no arena can be smaller than.
std::int64_t mostLiveBytes(std::span<const Lifetime> lifetimes);

} // namespace benday::planning
