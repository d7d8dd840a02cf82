// Gives each nest the tile that Tiling.h chooses, and nests its loops to suit the cache.

#include "Program.h"
#include "Tiling.h"

#include "benday/Planning/Passes.h"

namespace benday {

using namespace planning;

#define GEN_PASS_DEF_TILEPASS
#include "benday/Planning/Passes.h.inc"

/// Whether all the rows of a tile read the same vectors of `access`, as they do of weights.
static bool isSharedByRows(const Access &access, const Tiling &tiling) {
  return access.role == Access::Role::Term && access.strides[tiling.lanes] != 0 &&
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
static bool runsPanelsFirst(const Kernel &kernel, const Tiling &tiling, const Machine &machine) {
  constexpr int64_t kNegligible = 8;
  Ints selectors = selectorsOf(kernel, tiling);
  int64_t shared = 0, others = 0;
  for (const Access &access : kernel.accesses)
    (isSharedByRows(access, tiling) ? shared : others) += kernel.bytesTouched(access, selectors);
  return tiling.rows != Schedule::kNone &&
         (shared > machine.cacheBytes / 2 ||
          (shared * kNegligible > others && others < machine.cacheBytes * 3 / 4));
}

/// How many tiles read each panel.
static int64_t tilesOfPanel(const Kernel &kernel, const Tiling &tiling) {
  Ints selectors = selectorsOf(kernel, tiling);
  int64_t tiles = 1;
  for (int64_t axis : kernel.axesThat(/*reduce=*/false))
    if (axis != tiling.lanes && !llvm::is_contained(selectors, axis))
      tiles *= llvm::divideCeilSigned(kernel.axes[axis].size, kernel.schedule.tile[axis]);
  return tiles;
}

/// Whether a result, or what is read beside it, lies in more memory than the cache holds.
static bool hasDistantResults(const Kernel &kernel, const Machine &machine) {
  return llvm::any_of(kernel.accesses, [&](const Access &access) {
    Value memory = access.view.buffer.memory;
    int64_t bytes = memory ? access.view.buffer.bytes() : kernel.bytesTouched(access);
    return access.role != Access::Role::Term && bytes > machine.cacheBytes * 3 / 2;
  });
}

static void applyTiling(Kernel &kernel, const Tiling &tiling, const Machine &machine) {
  Schedule &schedule = kernel.schedule;
  schedule.tile.assign(kernel.axisCount(), 1);
  schedule.lanes = tiling.lanes;
  schedule.width = tiling.width;
  schedule.folds = tiling.folds;
  if (tiling.lanes == Schedule::kNone)
    return;
  schedule.tile[tiling.lanes] = tiling.vectors * tiling.width;
  if (tiling.rows != Schedule::kNone)
    schedule.tile[tiling.rows] = tiling.rowCount;
  for (int64_t axis : tiling.wholeRows)
    schedule.tile[axis] = kernel.axes[axis].size;

  bool panelsFirst = runsPanelsFirst(kernel, tiling, machine);
  // With one tile the weights are one stream, which the CPU best fetches alone. It keeps up with
  // two as well, where the step before has read them.
  schedule.panelsAhead =
      panelsFirst && tilesOfPanel(kernel, tiling) > (kernel.op.getStep() ? 2 : 1);
  schedule.tilesAhead = !kernel.reductions.empty() && hasDistantResults(kernel, machine);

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

/// Updates of one index and neighbouring places cannot meet, so those may be a vector.
static void tileScatter(Kernel &kernel, const Machine &machine) {
  Schedule &schedule = kernel.schedule;
  schedule.tile.assign(kernel.axisCount(), 1);
  int64_t last = kernel.axisCount() - 1;
  const Access &table = kernel.accesses.back();
  auto index =
      std::ranges::find(kernel.accesses, kernel.scatter.getIndex().getDefiningOp(), &Access::op);
  if (kernel.isConstant || index == kernel.accesses.end() || index->role != Access::Role::Input ||
      index->strides[last] != 0 || table.strides[last] != 1) {
    // Counting the loop would take as long as an update does.
    constexpr int64_t kUpdatesInTrip = 4;
    if (last >= 0 && !kernel.isConstant && machine.hasCache())
      schedule.tile[last] = kUpdatesInTrip;
    return;
  }
  schedule.lanes = last;
  schedule.tile[last] = schedule.width =
      machine.lanesOf(std::max<int64_t>(bytesOf(table.view.element), 4));
}

/// Such a sum waits for itself unless it is split into chains, which run along its innermost axis.
static bool isOneSmallTile(const Kernel &kernel, const Machine &machine) {
  const Schedule &schedule = kernel.schedule;
  if (schedule.lanes == Schedule::kNone || kernel.axes[schedule.lanes].reduces ||
      kernel.axesThat(/*reduce=*/true).size() < 2)
    return false;
  Size results = 1;
  for (int64_t axis : kernel.axesThat(/*reduce=*/false))
    results *= axis == schedule.lanes ? ceilDiv(kernel.axes[axis].length, schedule.width)
                                      : kernel.axes[axis].length;
  return 2 * results.most() <= machine.busyAccumulators();
}

static void tileKernel(Kernel &kernel, const Machine &machine) {
  int64_t rank = kernel.reductions.empty() ? 1 : machine.tilingRank;
  Tiling tiling = kernel.isConstant ? Tiling() : chooseTiling(kernel, machine, rank);
  kernel.op.setCycles(static_cast<uint64_t>(std::min(tiling.cycles, 0x1p62)));
  for (int64_t index : tiling.packed)
    kernel.accesses[index].isToPack = true;
  applyTiling(kernel, tiling, machine);
  // Packed terms will lie however the loops nest, so another term decides that.
  for (const Access &access : kernel.withRole(Access::Role::Term))
    if (access.view.inMemory() && !access.isToPack) {
      kernel.followLayout(access, /*reducing=*/true);
      break;
    }
  if (isOneSmallTile(kernel, machine)) {
    Ints terms = kernel.axesThat(/*reduce=*/true);
    auto *longest = std::ranges::max_element(
        terms, {}, [&](int64_t axis) { return std::pair(kernel.axes[axis].size, axis); });
    std::rotate(longest, std::next(longest), terms.end());
    kernel.reorder(join({kernel.axesThat(/*reduce=*/false), terms}));
  }
}

/// A single row waits for its weights, and a vector that is mostly padding takes as long as a full
/// one. So those last few results become a nest of their own, whose vectors are shorter.
static std::optional<Kernel> splitOffEdge(Kernel &kernel, Program &program) {
  int64_t width = program.machine().lanesOf(kernel.elementBytes);
  if (kernel.axesThat(/*reduce=*/false) != Ints{kernel.schedule.lanes} ||
      !kernel.axes[0].isFixed() || kernel.isConstant || !kernel.op.getOps<PositionOp>().empty())
    return std::nullopt;
  int64_t rest = kernel.axes[0].size % width, whole = kernel.axes[0].size - rest;
  if (kernel.weightBytes() <= program.machine().firstCacheBytes || whole == 0 || rest == 0 ||
      rest > width / 2)
    return std::nullopt;
  mlir::OpBuilder builder(kernel.op->getContext());
  builder.setInsertionPointAfter(kernel.op);
  Kernel edge = program.read(mlir::cast<NestOp>(builder.clone(*kernel.op)));
  kernel.axes[0] = {whole, /*reduces=*/false};
  edge.axes[0] = {rest, /*reduces=*/false};
  for (Access &access : edge.accesses)
    access.view.offset += whole * access.strides[0];
  return edge;
}

namespace {

struct TilePass : impl::TilePassBase<TilePass> {
  void transform(Program &program) override {
    program.forEachNest([&](Kernel &kernel) {
      if (kernel.isTiled())
        return;
      if (std::optional<Kernel> edge = splitOffEdge(kernel, program)) {
        tileKernel(*edge, program.machine());
        program.store(*edge);
      }
      (kernel.scatter ? tileScatter : tileKernel)(kernel, program.machine());
    });
  }
};

} // namespace
} // namespace benday
