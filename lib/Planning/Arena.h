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

/// When the most bytes are alive at once. No arena can be smaller than those.
struct Peak {
  std::int64_t moment = 0, bytes = 0;
};
Peak findPeak(std::span<const Lifetime> lifetimes);

} // namespace benday::planning
