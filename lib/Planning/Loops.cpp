// The loops around a nest's tile: how they unroll, restart, alternate and divide among threads.

#include "Program.h"
#include "Tiling.h"

#include "benday/Planning/Passes.h"

namespace benday {

using namespace planning;

#define GEN_PASS_DEF_SCHEDULELOOPSPASS
#include "benday/Planning/Passes.h.inc"

using llvm::divideCeilSigned;

/// Has every other step of a recurrence read its weights last panel first. That panel is the one
/// which the step before has left in the cache.
static void alternatePanels(Kernel &kernel, const Machine &machine) {
  Schedule &schedule = kernel.schedule;
  int64_t bytes = 0;
  for (const Access &access : kernel.withRole(Access::Role::Term))
    bytes += access.isInvariant && access.panelStride != 0 ? kernel.bytesTouched(access) : 0;
  // For one row, the first cache counts too.
  int64_t least = kernel.isOneRow(schedule.lanes) && machine.hasCache() ? machine.firstCacheBytes
                                                                        : machine.cacheBytes / 2;
  if (bytes > least && schedule.lanes == 0 && kernel.axes[0].isFixed() &&
      kernel.axes[0].size >= 2 * schedule.tile[0])
    schedule.alternates = 1;
}

/// Unrolls the innermost reduction where it is short, or where a small tile would wait on itself
/// or on the counting of the loop.
static void unrollReduction(Kernel &kernel, const Machine &machine) {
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
  int64_t room = kernel.termOps + kernel.decodeOps > std::ssize(kernel.reductions)
                     ? machine.latency
                     : machine.busyAccumulators();
  schedule.chains = std::clamp<int64_t>(
      std::min(room, kernel.registers / 2) / sums, 1,
      std::max<int64_t>(kernel.axesThat(/*reduce=*/true).size() > 1 ? steps : steps / 2, 1));
  // Unrolled steps of a window read some elements alike, which LLVM then keeps in registers. A
  // large tile has none to spare for that, least of all if it loads its edge in pieces.
  bool piecesEdge = schedule.width <= 4 && kernel.axes[schedule.lanes].size % schedule.width != 0;
  bool unrollsWhole = kernel.axes[axis].isFixed() && steps <= kShortSum &&
                      2 * sums + (piecesEdge ? 4 : 0) <= kernel.registers;
  // LLVM overlaps unrolled steps, and spills unless some registers are free for that. It also
  // regroups additions of integers, which takes still more.
  bool hasSpareRegisters = sums <= kernel.registers * (kernel.addsApart ? 1 : 3) / 4;
  int64_t count = schedule.chains;
  // A step that widens its terms is long enough, and LLVM would move its sums between registers.
  if (unrollsWhole)
    count = std::max<int64_t>(steps, 1);
  else if (count == 1 && hasSpareRegisters && !kernel.widensFloats &&
           steps >= (machine.hasCache() ? 4 : 1) * machine.unrolledSteps)
    count = machine.unrolledSteps;
  schedule.tile[axis] = step * count;
}

/// Has a long sum in float32 start from zero now and then, and add up those shorter sums. Equal
/// terms all round the same way, so the error of one accumulator grows with their number.
static void restartLongSums(Kernel &kernel) {
  // So many equal terms drift by at most 3e-5.
  constexpr int64_t kSafeTerms = 1024;
  if (llvm::none_of(kernel.reductions, [](AccumulateOp op) {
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
    if (divideCeilSigned(kernel.axes[axis].length.most(), strideOf(axis)) > room) {
      schedule.restartAxis = axis;
      schedule.restartAfter =
          divideCeilSigned(room * strideOf(axis), schedule.tile[axis]) * schedule.tile[axis];
      return;
    }
    room /= std::max<int64_t>(stepsOf(axis), 1);
  }
}

/// Divides an axis among threads, if each gets enough work to pay for waking it.
static void splitAmongThreads(Kernel &kernel, const Machine &machine) {
  double least = kernel.op.getStep() ? machine.cyclesPerPartOfStep : machine.cyclesPerPart;
  auto cycles = static_cast<double>(kernel.op.getCycles().value_or(0));
  int64_t parts = std::min(machine.threads, static_cast<int64_t>(cycles / least));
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

namespace {

struct ScheduleLoopsPass : impl::ScheduleLoopsPassBase<ScheduleLoopsPass> {
  void transform(Program &program) override {
    program.forEachNest([&](Kernel &kernel) {
      requireReady(kernel);
      if (kernel.scatter)
        return;
      kernel.mergeAxes(/*reducing=*/true);
      unrollReduction(kernel, program.machine());
      restartLongSums(kernel);
      if (kernel.op.getStep())
        alternatePanels(kernel, program.machine());
      if (!program.isWithinThread())
        splitAmongThreads(kernel, program.machine());
    });
  }
};

} // namespace
} // namespace benday
