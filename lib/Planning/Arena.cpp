#include "Arena.h"

#include "llvm/ADT/AddressRanges.h"
#include "llvm/ADT/STLExtras.h"

#include <array>
#include <map>
#include <vector>

namespace benday::planning {
namespace {

/// The bytes that are taken, in a segment tree over time, so that placing a buffer does not visit
/// all the others. Neighbouring buffers merge into one range.
class Occupancy {
public:
  explicit Occupancy(std::span<const Lifetime> lifetimes) {
    // Of two buffers that are alive together, one is alive when the other begins.
    for (const Lifetime &lifetime : lifetimes)
      moments.push_back(lifetime.first);
    std::ranges::sort(moments);
    periods.resize(2 * moments.size());
  }

  std::int64_t lowestGap(const Lifetime &lifetime) {
    llvm::SmallVector<const llvm::AddressRanges *> taken;
    visit(lifetime, [&](Period &period, bool isCovered) {
      taken.push_back(isCovered ? &period.atSomeMoment : &period.throughout);
    });
    std::uint64_t offset = 0;
    for (bool hasMoved = true; std::exchange(hasMoved, false);) {
      for (const llvm::AddressRanges *ranges : taken) {
        auto range = std::ranges::upper_bound(*ranges, offset, {}, &llvm::AddressRange::end);
        for (; range != ranges->end() && range->start() < offset + lifetime.bytes; ++range) {
          offset = range->end();
          hasMoved = true;
        }
      }
    }
    return static_cast<std::int64_t>(offset);
  }

  void take(const Lifetime &lifetime) {
    llvm::AddressRange range(lifetime.offset, lifetime.offset + lifetime.bytes);
    visit(lifetime, [&](Period &period, bool isCovered) {
      period.atSomeMoment.insert(range);
      if (isCovered)
        period.throughout.insert(range);
    });
  }

private:
  /// Neither holds the buffers that cover a longer period around this one.
  struct Period {
    llvm::AddressRanges atSomeMoment;
    llvm::AddressRanges throughout;
  };
  using Visitor = llvm::function_ref<void(Period &, bool isCovered)>;

  /// The periods that `lifetime` meets, down to those that it covers.
  void visit(const Lifetime &lifetime, Visitor visitor) { visit(lifetime, visitor, 0, moments); }

  void visit(const Lifetime &lifetime, Visitor visitor, std::size_t index,
             std::span<const std::int64_t> span) {
    if (span.back() < lifetime.first || lifetime.last < span.front())
      return;
    bool isCovered = lifetime.first <= span.front() && span.back() <= lifetime.last;
    visitor(periods[index], isCovered);
    if (isCovered)
      return;
    std::size_t half = span.size() / 2;
    visit(lifetime, visitor, index + 1, span.first(half));
    visit(lifetime, visitor, index + 2 * half, span.subspan(half));
  }

  std::vector<std::int64_t> moments;
  /// In pre-order.
  std::vector<Period> periods;
};

} // namespace

/// Gives each buffer the lowest place that is free, those of the greatest `rank` first.
static std::int64_t placeInOrder(std::span<Lifetime> lifetimes,
                                 std::int64_t (*rank)(const Lifetime &)) {
  auto order = llvm::to_vector(llvm::make_pointer_range(lifetimes));
  std::ranges::stable_sort(order, std::greater(), [&](Lifetime *each) { return rank(*each); });
  Occupancy occupancy(lifetimes);
  std::int64_t end = 0;
  for (Lifetime *next : order) {
    next->offset = occupancy.lowestGap(*next);
    occupancy.take(*next);
    end = std::max(end, next->offset + next->bytes);
  }
  return end;
}

std::int64_t assignOffsets(std::span<Lifetime> lifetimes) {
  // The largest first is best for most graphs. A chain may leave holes that way, and does better
  // from one of its ends.
  constexpr std::array ranks{+[](const Lifetime &each) { return each.bytes; },
                             +[](const Lifetime &each) { return -each.first; },
                             +[](const Lifetime &each) { return each.last; }};
  std::int64_t least = findPeak(lifetimes).bytes, best = INT64_MAX;
  std::vector<Lifetime> trial(lifetimes.begin(), lifetimes.end());
  for (auto rank : ranks) {
    if (best == least)
      break;
    if (std::int64_t end = placeInOrder(trial, rank); end < best) {
      best = end;
      std::ranges::copy(trial, lifetimes.begin());
    }
  }
  return best;
}

std::int64_t assignShelves(std::span<Lifetime> lifetimes) {
  auto order = llvm::to_vector(llvm::make_pointer_range(lifetimes));
  std::ranges::stable_sort(order, std::greater(), &Lifetime::bytes);
  // For each shelf, from the last moment of each of its buffers to the first.
  std::vector<std::map<std::int64_t, std::int64_t>> shelves;
  for (Lifetime *next : order) {
    auto free = std::ranges::find_if(shelves, [&](const auto &taken) {
      auto other = taken.lower_bound(next->first);
      return other == taken.end() || other->second > next->last;
    });
    next->offset = free - shelves.begin();
    (free == shelves.end() ? shelves.emplace_back() : *free)[next->last] = next->first;
  }
  return std::ssize(shelves);
}

Peak findPeak(std::span<const Lifetime> lifetimes) {
  std::map<std::int64_t, std::int64_t> changes;
  for (const Lifetime &lifetime : lifetimes) {
    if (lifetime.first <= lifetime.last) {
      changes[lifetime.first] += lifetime.bytes;
      changes[lifetime.last + 1] -= lifetime.bytes;
    }
  }
  Peak peak;
  std::int64_t live = 0;
  for (auto [moment, change] : changes) {
    live += change;
    if (live > peak.bytes)
      peak = {moment, live};
  }
  return peak;
}

} // namespace benday::planning
