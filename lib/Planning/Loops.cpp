#include "Loops.h"

namespace benday::planning {

using llvm::divideCeilSigned;
using Role = Access::Role;

/// Whether all the rows of a tile read the same vectors of `access`, as they do of weights.
static bool isSharedByRows(const Access &access, const Tiling &tiling) {
  return access.role == Role::Term && access.strides[tiling.lanes] != 0 &&
         (tiling.rows == Schedule::kNone || access.strides[tiling.rows] == 0);
}

/// The parallel axes that choose among several sets of shared operands, as heads and groups do.
static Ints selectorsOf(const Kernel &kernel, const Tiling &tiling) {
  return llvm::filter_to_vector<6>(kernel.axesThat(/*reduce=*/false), [&](int64_t axis) {
    return axis != tiling.lanes && tiling.rows != Schedule::kNone &&
           llvm::any_of(kernel.accesses, [&](const Access &access) {
             return isSharedByRows(access, tiling) && access.strides[axis] != 0;
           });
  });
}

/// Whether each panel of the shared operands serves all the rows before the next one, so that it
/// passes through the cache just once. Everything else is then read again for each panel.
static bool runsPanelsFirst(const Kernel &kernel, const Tiling &tiling, const VectorUnit &unit) {
  constexpr int64_t kNegligible = 8;
  Ints selectors = selectorsOf(kernel, tiling);
  int64_t shared = 0, others = 0;
  for (const Access &access : kernel.accesses)
    (isSharedByRows(access, tiling) ? shared : others) += kernel.bytesTouched(access, selectors);
  return tiling.rows != Schedule::kNone &&
         (shared > unit.cacheBytes / 2 ||
          (shared * kNegligible > others && others < unit.cacheBytes * 3 / 4));
}

/// Whether a result, or what is read beside it, lies in more memory than the cache holds.
static bool hasDistantResults(const Kernel &kernel, const VectorUnit &unit) {
  return llvm::any_of(kernel.accesses, [&](const Access &access) {
    Value memory = access.view.buffer.memory;
    int64_t bytes = memory ? access.view.buffer.bytes() : kernel.bytesTouched(access);
    return access.role != Role::Term && bytes > unit.cacheBytes * 3 / 2;
  });
}

void applyTiling(Kernel &kernel, const Tiling &tiling, const VectorUnit &unit) {
  Schedule &schedule = kernel.schedule;
  schedule.tile.assign(kernel.axisCount(), 1);
  schedule.lanes = tiling.lanes;
  schedule.width = tiling.width;
  if (tiling.lanes == Schedule::kNone)
    return;
  schedule.tile[tiling.lanes] = tiling.vectors * tiling.width;
  if (tiling.rows != Schedule::kNone)
    schedule.tile[tiling.rows] = tiling.rowCount;
  for (int64_t axis : tiling.wholeRows)
    schedule.tile[axis] = kernel.axes[axis].size;

  bool panelsFirst = runsPanelsFirst(kernel, tiling, unit);
  schedule.panelsAhead = panelsFirst;
  schedule.tilesAhead = !kernel.reductions.empty() && hasDistantResults(kernel, unit);

  Ints selectors = selectorsOf(kernel, tiling);
  Ints order = axisRange(0, kernel.axisCount());
  std::ranges::stable_sort(order, {}, [&](int64_t axis) {
    if (kernel.axes[axis].reduces)
      return 5;
    if (axis == tiling.lanes)
      return panelsFirst ? 1 : 4;
    if (axis == tiling.rows)
      return 3;
    return llvm::is_contained(selectors, axis) ? 0 : 2;
  });
  kernel.reorder(order);
}

void alternatePanels(Kernel &kernel, const VectorUnit &unit) {
  Schedule &schedule = kernel.schedule;
  int64_t bytes = 0;
  for (const Access &access : kernel.withRole(Role::Term))
    bytes += access.isInvariant && access.panelStride != 0 ? kernel.bytesTouched(access) : 0;
  if (bytes > unit.cacheBytes / 2 && schedule.lanes == 0 && kernel.axes[0].isFixed() &&
      kernel.axes[0].size >= 2 * schedule.tile[0])
    schedule.alternates = 1;
}

void unrollReduction(Kernel &kernel, const VectorUnit &unit) {
  Schedule &schedule = kernel.schedule;
  if (kernel.axesThat(/*reduce=*/true).empty() || schedule.lanes == Schedule::kNone)
    return;
  int64_t sums = std::ssize(kernel.reductions);
  for (int64_t axis : kernel.axesThat(/*reduce=*/false))
    sums *= divideCeilSigned(schedule.tile[axis], axis == schedule.lanes ? schedule.width : 1);

  bool lanesReduce = kernel.axes[schedule.lanes].reduces;
  int64_t axis = lanesReduce ? schedule.lanes : kernel.axisCount() - 1;
  int64_t step = lanesReduce ? schedule.width : 1;
  int64_t steps = divideCeilSigned(kernel.axes[axis].size, step);
  int64_t room = kernel.termOps > std::ssize(kernel.reductions) ? kLatency : kBusyAccumulators;
  schedule.chains = std::clamp<int64_t>(std::min(room, unit.registers / 2) / sums, 1,
                                        std::max<int64_t>(steps / 2, 1));
  // Unrolled steps of a window read some elements alike, which LLVM then keeps in registers. A
  // large tile has none to spare for that.
  bool unrollsWhole = steps <= kShortSum && sums <= unit.registers / 2;
  // LLVM overlaps unrolled steps, and spills unless some registers are free for that.
  bool hasSpareRegisters = sums <= unit.registers * 3 / 4;
  int64_t count = schedule.chains;
  if (unrollsWhole)
    count = std::max<int64_t>(steps, 1);
  else if (count == 1 && hasSpareRegisters && steps >= 4 * unit.unrolledSteps)
    count = unit.unrolledSteps;
  schedule.tile[axis] = step * count;
}

void restartLongSums(Kernel &kernel) {
  // So many equal terms drift by at most 3e-5.
  constexpr int64_t kSafeTerms = 1024;
  if (llvm::none_of(kernel.reductions, [](ReduceOp op) {
        return op.getCombiner() == Combiner::Sum && elementTypeOf(op).isF32();
      }))
    return;
  Schedule &schedule = kernel.schedule;
  Ints axes = kernel.axesThat(/*reduce=*/true);
  auto strideOf = [&](int64_t axis) { return axis == schedule.lanes ? schedule.width : 1; };
  auto stepsOf = [&](int64_t axis) {
    return divideCeilSigned(kernel.axes[axis].size, strideOf(axis));
  };
  // The total of the short sums drifts too, so there are about as many of them as terms in each.
  int64_t terms = elementCount(llvm::map_to_vector(axes, stepsOf)) / schedule.chains;
  int64_t room = schedule.chains * std::max(kSafeTerms, static_cast<int64_t>(std::sqrt(terms)));
  for (int64_t axis : llvm::reverse(axes)) {
    if (stepsOf(axis) > room) {
      schedule.restartAxis = axis;
      schedule.restartAfter =
          divideCeilSigned(room * strideOf(axis), schedule.tile[axis]) * schedule.tile[axis];
      return;
    }
    room /= std::max<int64_t>(stepsOf(axis), 1);
  }
}

void splitAmongThreads(Kernel &kernel, double cycles, int64_t threads) {
  // In a recurrence the other threads are awake already, and have their weights in their caches.
  constexpr double kCyclesPerPart = 12000, kCyclesPerPartOfStep = 6000;
  double least = kernel.step ? kCyclesPerPartOfStep : kCyclesPerPart;
  int64_t parts = std::min(threads, static_cast<int64_t>(cycles / least));
  if (parts < 2)
    return;
  // The outermost axis that divides about evenly, so that each thread keeps to its own data.
  double shortest = 1;
  for (int64_t axis : kernel.axesThat(/*reduce=*/false)) {
    int64_t size = kernel.axes[axis].size;
    int64_t tile = kernel.schedule.tile[axis];
    int64_t tiles = divideCeilSigned(size, tile);
    int64_t count = std::min(parts, tiles);
    double share =
        static_cast<double>(divideCeilSigned(tiles, count) * tile) / static_cast<double>(size);
    if (share < 0.9 * shortest) {
      shortest = share;
      kernel.schedule.split = axis;
      kernel.schedule.parts = count;
    }
  }
}

} // namespace benday::planning
