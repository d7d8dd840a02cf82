#include "Tiling.h"

namespace benday::planning {

using llvm::divideCeilSigned;
using Role = Access::Role;

/// A short axis takes a shorter vector, so that its packed weights are not mostly padding.
static int64_t widthFor(const Kernel &kernel, const Machine &machine, int64_t lanes) {
  constexpr int64_t kLeastBytes = 16;
  const Axis &axis = kernel.axes[lanes];
  auto enough = static_cast<int64_t>(llvm::PowerOf2Ceil(axis.size)) * kernel.elementBytes;
  bool isShort = axis.isFixed() && !kernel.reductions.empty();
  return std::min(machine.lanesOf(kernel.elementBytes),
                  isShort ? std::max(enough, kLeastBytes) / kernel.elementBytes : INT64_MAX);
}

namespace {

/// Estimates the cycles of a kernel for one choice of the lanes and the rows.
class CostModel {
public:
  CostModel(const Kernel &kernel, const Machine &machine, int64_t lanes, int64_t rows,
            IntsRef wholeRows)
      : kernel(kernel), machine(machine), lanes(lanes), rows(rows), wholeRows(wholeRows),
        width(widthFor(kernel, machine, lanes)), lanesReduce(kernel.axes[lanes].reduces) {
    for (auto [axis, each] : llvm::enumerate(kernel.axes)) {
      auto index = static_cast<int64_t>(axis);
      if (each.reduces)
        steps *=
            static_cast<double>(index == lanes ? divideCeilSigned(each.size, width) : each.size);
      else if (llvm::is_contained(wholeRows, index))
        block *= each.size;
      else if (index != lanes && index != rows)
        repeats *= static_cast<double>(each.size);
    }
    for (auto [index, access] : llvm::enumerate(kernel.accesses))
      if (access.role == Role::Term && shouldPack(access))
        packed.push_back(static_cast<int64_t>(index));
    folds = foldsOfEdge();
  }

  /// Each tile that fits the registers.
  void forEachTiling(llvm::function_ref<void(const Tiling &)> offer) const {
    Tiling tiling{
        lanes, rows, wholeRows, width, 1, 1, 1, packed, std::numeric_limits<double>::infinity()};
    if (kernel.reductions.empty())
      return offer(pointwise(tiling));
    int64_t mostVectors = std::min({kernel.registers, vectorCount(), vectorsOfOneRow()});
    // More rows of a sum than keep the ports busy would only crowd the sets of the cache.
    int64_t mostRows = lanesReduce ? std::min(rowSize(), machine.busyAccumulators()) : rowSize();
    for (int64_t vectors = 1; vectors <= mostVectors; ++vectors) {
      if (padsTooMuch(vectors))
        continue;
      for (int64_t count = 1; count <= mostRows && fitsRegisters(count * block, vectors); ++count) {
        std::tie(tiling.rowCount, tiling.vectors) = std::tie(count, vectors);
        tiling.folds = count * block > 1 ? folds : 1;
        tiling.cycles = cycles(count, vectors);
        offer(tiling);
      }
    }
  }

private:
  /// A single row waits for its weights. With shorter tiles, those of the next one arrive while the
  /// results of this one are finished. A step's are so short that the first cache holds the last.
  int64_t vectorsOfOneRow() const {
    if (!kernel.isOneRow(lanes) || !machine.hasCache())
      return INT64_MAX;
    bool alternates = NestOp(kernel.op).getStep() && kernel.weightBytes() > machine.firstCacheBytes;
    constexpr int64_t kLinesOfStep = 4;
    int64_t sums = 3 * machine.busyAccumulators() / 2;
    if (alternates)
      sums = std::min(sums, kLinesOfStep * machine.lineBytes / machine.vectorBytes);
    return std::max<int64_t>(sums / std::ssize(kernel.reductions), 1);
  }

  /// How many rows fit the last vector of a product of floats. Each of its factors must move along
  /// just the lanes or the rows. CPUs with long vectors have the spare ports for this.
  int64_t foldsOfEdge() const {
    constexpr int64_t kLeastPart = 4;
    int64_t live = kernel.axes[lanes].size % width;
    auto isPlain = [&](const Access &term) {
      return term.view.inMemory() && (term.strides[lanes] == 0 || !movesWithRows(term));
    };
    auto isOfFloats = [](AccumulateOp sum) {
      return isSumOfProducts(sum) && sum.getTerm().getDefiningOp<MulOp>() &&
             elementTypeOf(sum).isF32();
    };
    if (lanesReduce || live == 0 || !kernel.axes[lanes].isFixed() || kernel.reductions.empty() ||
        kernel.termOps != std::ssize(kernel.reductions) ||
        !llvm::all_of(kernel.reductions, isOfFloats) ||
        !llvm::all_of(kernel.withRole(Role::Term), isPlain))
      return 1;
    return std::max<int64_t>(width / std::max<int64_t>(llvm::PowerOf2Ceil(live), kLeastPart), 1);
  }

  int64_t rowSize() const { return rows == Schedule::kNone ? 1 : kernel.axes[rows].size; }
  int64_t vectorCount() const {
    return lanesReduce ? 1 : divideCeilSigned(kernel.axes[lanes].size, width);
  }
  bool movesWithRows(const Access &access) const {
    return rows != Schedule::kNone && access.strides[rows] != 0;
  }

  bool shouldPack(const Access &access) const {
    if (!access.view.inMemory() || access.strides[lanes] == 0 || lanesReduce)
      return false;
    if (access.isInvariant)
      return true;
    if (!machine.hasVectors())
      return false;
    if (access.strides[lanes] != 1)
      return kernel.reuseOf(access) >= 2;
    Ints reductions = kernel.axesThat(/*reduce=*/true);
    return kernel.reuseOf(access) >= static_cast<double>(machine.manyReads) &&
           llvm::all_of(reductions, [&](int64_t axis) {
             return kernel.axes[axis].size == 1 ||
                    usualDistance(access.strides[axis]) * kernel.elementBytes >= machine.farBytes;
           });
  }

  bool isPacked(const Access &access) const {
    return llvm::is_contained(packed, &access - kernel.accesses.data());
  }

  /// Whether filling the last panel would undo much of what large, narrow weights save.
  bool padsTooMuch(int64_t vectors) const {
    constexpr int64_t kLargeBytes = 32 * 1024, kLeastUsedPerPadding = 7;
    int64_t padding = divideCeilSigned(vectorCount(), vectors) * vectors - vectorCount();
    return padding * kLeastUsedPerPadding > vectorCount() &&
           llvm::any_of(packed, [&](int64_t index) {
             const Access &access = kernel.accesses[index];
             return !access.view.element.isF32() && access.view.buffer.isConstant &&
                    kernel.bytesTouched(access) > kLargeBytes;
           });
  }

  /// The loads or stores for one vector of `access`.
  double movesPerVector(const Access &access) const {
    const Size &stride = access.strides[lanes];
    if (stride == 0 || stride == 1 || isPacked(access) || width == 1)
      return 1;
    if (access.role != Role::Output && stride.isFixed() && isShuffled(stride.fixed(), width))
      return 2 * static_cast<double>(stride.fixed());
    return 2 * static_cast<double>(std::min(width, kernel.axes[lanes].size));
  }

  /// The same in a tile of `count` rows, which shuffles can turn into runs where they are
  /// neighbours.
  double movesInTile(const Access &access, int64_t count) const {
    double alone = movesPerVector(access);
    if (alone == 1 || count == 1 || access.strides[rows] != 1)
      return alone;
    count = std::min(count, width);
    if (access.role == Role::Input)
      return count == width && kernel.axes[lanes].size >= width ? 4 : alone;
    if (access.role != Role::Output)
      return alone;
    if (access.strides[lanes] == count && isShuffled(count, width))
      return static_cast<double>(count);
    // Short runs far apart touch as many lines as single elements do.
    if (count * kernel.elementBytes < machine.lineBytes / 4)
      return alone;
    int64_t rounds = llvm::Log2_64_Ceil(count);
    return static_cast<double>((rounds << rounds) + 2 * width) / static_cast<double>(count);
  }

  double packingCycles() const {
    double total = 0;
    for (int64_t index : packed) {
      const Access &access = kernel.accesses[index];
      double vectors = repeats * steps * static_cast<double>(block * rowSize() * vectorCount());
      if (!access.isInvariant)
        total += vectors / kernel.reuseOf(access) * (access.strides[lanes] == 1 ? 2 : 6);
    }
    return total;
  }

  /// For what a step computes on its way to the sums.
  int64_t spareRegisters() const {
    if (kernel.termOps > std::ssize(kernel.reductions))
      return kernel.registers / 2;
    if (kernel.decodeOps > 0)
      return kernel.registers / 4;
    if (kernel.widensFloats)
      return 2;
    // The more registers there are, the more products LLVM keeps waiting: 2 of 16, and 6 of 32.
    return kernel.addsApart ? std::max<int64_t>(kernel.registers / 4 - 2, 1) : 1;
  }

  /// A term that ends within a vector is loaded by itself, under a mask.
  int64_t registersForEdge(int64_t vectors) const {
    bool hasEdge = !lanesReduce && kernel.axes[lanes].size % width != 0 &&
                   vectorCount() % vectors == 0 &&
                   llvm::any_of(kernel.withRole(Role::Term), [&](const Access &access) {
                     return access.strides[lanes] != 0 && !isPacked(access);
                   });
    return hasEdge ? 2 : 0;
  }

  /// Beside the accumulators, a step holds either the vectors that its rows share or the scalars
  /// that its vectors share, and streams the others through one register.
  bool fitsRegisters(int64_t count, int64_t vectors) const {
    int64_t sharedByRows = 0, sharedByVectors = 0, loaded = 0;
    for (const Access &access : kernel.withRole(Role::Term)) {
      if (access.strides[lanes] == 0)
        sharedByVectors += movesWithRows(access) ? count : 1;
      else if (movesWithRows(access))
        loaded += count * vectors;
      else
        sharedByRows += vectors;
    }
    loaded += sharedByRows;
    // The scales of a block stay in registers while it is decoded.
    int64_t held = sharedByVectors == 0 || kernel.decodeOps > 0
                       ? sharedByRows
                       : std::min(std::max<int64_t>(sharedByRows, 1), sharedByVectors);
    int64_t sums = std::ssize(kernel.reductions);
    int64_t spare = spareRegisters() + registersForEdge(vectors);
    return count * vectors == 1 ||
           (loaded <= machine.stepLoads &&
            count * vectors * sums + (held + spare) * kernel.wordParts <= kernel.registers);
  }

  /// Whether a gather may read each lane from another place.
  bool gathersLanes(const Access &access) const {
    auto gather = mlir::dyn_cast<ReadAtOp>(access.op);
    return gather && (access.strides[lanes] == 0 || kernel.variesAlong(gather.getIndex(), lanes));
  }

  double resultCycles(int64_t count) const {
    double moves = 0;
    for (const Access &access : kernel.accesses)
      if (access.role != Role::Term && access.view.inMemory())
        moves += lanesReduce            ? 1
                 : gathersLanes(access) ? 3 * static_cast<double>(width)
                                        : movesInTile(access, count);
    return (moves + static_cast<double>(kernel.resultOps)) / ports +
           (lanesReduce ? machine.horizontalCycles : 0);
  }

  /// Whether neighbouring rows read alike in the unrolled steps of a window.
  bool sharesWindow(const Access &access, int64_t cells) const {
    return movesWithRows(access) && cells <= kernel.registers / 2 &&
           llvm::any_of(llvm::zip(kernel.axes, access.strides), [&](auto each) {
             auto [axis, stride] = each;
             return axis.reduces && axis.isFixed() && axis.size > 2 && axis.size <= kShortSum &&
                    stride == access.strides[rows];
           });
  }

  /// What a step loses where its tile reads more than the first cache keeps or fetches ahead.
  double cacheCycles(int64_t count, double panelLines) const {
    double room = 0.75 * static_cast<double>(machine.firstCacheBytes) /
                  static_cast<double>(machine.lineBytes);
    auto extraRows = static_cast<double>(std::max<int64_t>(count - machine.followedRows, 0));
    return (steps * panelLines > room ? machine.panelLineCycles * panelLines : 0) +
           machine.extraRowCycles * extraRows;
  }

  /// The tiles at the edges have as many `chains` as a whole one.
  double tileCycles(int64_t count, int64_t vectors, double chains, bool isLast) const {
    if (count == 0 || vectors == 0)
      return 0;
    double loads = 0;
    double vectorLoads = 0;
    double lines = 0, panelLines = 0;
    int64_t decodedRows = 1;
    for (const Access &access : kernel.withRole(Role::Term)) {
      auto copies = static_cast<double>(movesWithRows(access) ? count : 1);
      if (movesWithRows(access) && bytesOf(access.view.element) < kernel.elementBytes)
        decodedRows = count;
      if (access.strides[lanes] == 0) {
        loads += copies;
        continue;
      }
      if (sharesWindow(access, count * vectors))
        copies = (copies + 2) / 3;
      vectorLoads += copies * static_cast<double>(vectors) * movesPerVector(access);
      // Rows lie apart, so each takes cache lines of its own, however little of them it uses. So do
      // the steps of a tile that is alone in reading its part of each.
      bool isStrip = count == 1 && !isPacked(access) && vectors < vectorCount();
      if ((movesWithRows(access) || isStrip) && !lanesReduce)
        lines += copies * static_cast<double>(1 + divideCeilSigned(vectors * machine.vectorBytes,
                                                                   machine.lineBytes));
      else if (count > 1 && !lanesReduce)
        panelLines += static_cast<double>(vectors * width * bytesOf(access.view.element)) /
                      static_cast<double>(machine.lineBytes);
    }
    auto cells = static_cast<double>(count * vectors);
    auto ops = static_cast<double>(
        vectors * (count * kernel.termOps * kernel.wordParts + decodedRows * kernel.decodeOps));
    // Each row that joins another takes a blend in place of its multiply-adds.
    auto joined = static_cast<double>(isLast ? count - divideCeilSigned(count, folds) : 0);
    ops -= joined * (static_cast<double>(kernel.termOps) - machine.blendOps);
    if (kernel.wordParts > 1)
      ops += (loads + vectorLoads) * static_cast<double>(kernel.wordParts);
    double step = std::max({ops / ports, (loads + vectorLoads) / ports,
                            machine.latencyFactor * static_cast<double>(machine.latency) / chains});
    // Among tiles that fill the ports, the one that draws least on the caches is the fastest.
    step += machine.vectorLoadCycles * vectorLoads + machine.scalarLoadCycles * loads +
            machine.lineCycles * lines + machine.stepCycles;
    step += machine.hasCache() ? cacheCycles(count, panelLines) : 0;
    return steps * step + cells * resultCycles(count / block) + machine.tileCycles;
  }

  double cycles(int64_t count, int64_t vectors) const {
    int64_t sums = count * block * vectors * std::ssize(kernel.reductions);
    auto chains = static_cast<double>(std::max<int64_t>(machine.busyAccumulators() / sums, 1));
    auto band = [&](int64_t height) {
      int64_t before = (vectorCount() - 1) / vectors;
      return static_cast<double>(before) *
                 tileCycles(height * block, vectors, chains, /*isLast=*/false) +
             tileCycles(height * block, vectorCount() - before * vectors, chains, /*isLast=*/true);
    };
    int64_t bands = rowSize() / count;
    return repeats * (static_cast<double>(bands) * band(count) + band(rowSize() % count)) +
           packingCycles();
  }

  /// Without a reduction, rows serve only to move a transposed operand or result in runs.
  Tiling pointwise(Tiling result) const {
    constexpr int64_t kOpsPerIteration = 16;
    int64_t count = std::min(rowSize(), width);
    double perVector = resultCycles(count) + 1;
    // The vectors of a row that is gathered whole share the work on its index.
    int64_t ops = kernel.resultOps;
    for (const Access &table : kernel.withRole(Role::Table))
      ops -= table.strides[lanes] == 1 && !gathersLanes(table) ? machine.divisionOps : 0;
    result.vectors = std::clamp<int64_t>(kOpsPerIteration / (ops + 2), 1, 4);
    if (rows != Schedule::kNone) {
      // LLVM would take many seconds to try to merge a square of single bytes that are stored.
      bool scattersBytes = llvm::any_of(kernel.withRole(Role::Output), [&](const Access &access) {
        return bytesOf(access.view.element) < 4 && movesPerVector(access) > 1 &&
               access.strides[rows] != 1;
      });
      // Nor would it be quick with a large body for each row.
      constexpr int64_t kMostAccesses = 16;
      bool isLarge = std::ssize(kernel.accesses) > kMostAccesses;
      if (resultCycles(count) >= resultCycles(1) || scattersBytes || isLarge)
        return result;
      result.rowCount = count;
      result.vectors = 1;
    }
    result.cycles = repeats * static_cast<double>(rowSize() * vectorCount()) * perVector;
    return result;
  }

  const Kernel &kernel;
  const Machine &machine;
  double ports = static_cast<double>(machine.ports);
  int64_t lanes;
  int64_t rows;
  Ints wholeRows;
  /// How many rows each index of `rows` stands for.
  int64_t block = 1;
  int64_t width;
  bool lanesReduce;
  double steps = 1;
  double repeats = 1;
  Ints packed;
  int64_t folds = 1;
};

} // namespace

/// The sets of short axes that could add to `rows`, because the same terms move along them.
static SmallVector<Ints> wholeRowChoices(const Kernel &kernel, int64_t lanes, int64_t rows) {
  SmallVector<Ints> choices{{}};
  if (rows == Schedule::kNone || kernel.reductions.empty() || kernel.axes[lanes].reduces ||
      kernel.axes[rows].size >= kernel.registers / 2)
    return choices;
  for (int64_t axis : kernel.axesThat(/*reduce=*/false)) {
    bool isAlike = llvm::all_of(kernel.withRole(Role::Term), [&](const Access &access) {
      return (access.strides[axis] != 0) == (access.strides[rows] != 0) &&
             (access.strides[axis] == 0 || access.strides[lanes] == 0);
    });
    if (axis == lanes || axis == rows || !isAlike || !kernel.axes[axis].isFixed() ||
        kernel.axes[axis].size == 1)
      continue;
    for (Ints more : llvm::to_vector(choices)) {
      more.push_back(axis);
      int64_t count = 1;
      for (int64_t each : more)
        count *= kernel.axes[each].size;
      if (count < kernel.registers / 2)
        choices.push_back(more);
    }
  }
  return choices;
}

/// Whether the two make the same loops, as those of a single row do whatever its axis.
static bool isSameTile(const Tiling &a, const Tiling &b) {
  return a.lanes == b.lanes && a.vectors == b.vectors && a.rowCount == b.rowCount &&
         a.wholeRows == b.wholeRows && (a.rows == b.rows || a.rowCount == 1);
}

Tiling chooseTiling(const Kernel &kernel, const Machine &machine, int64_t rank) {
  Ints candidates = llvm::filter_to_vector<6>(
      axisRange(0, kernel.axisCount()), [&](int64_t axis) { return kernel.axes[axis].size > 1; });
  using Priced = std::pair<double, Tiling>;
  SmallVector<Priced, 2> cheapest;
  auto offer = [&](const Tiling &tiling, double cost) {
    Priced *place = std::ranges::upper_bound(cheapest, cost, {}, &Priced::first);
    if (std::isinf(cost) || place - cheapest.begin() >= rank ||
        std::any_of(cheapest.begin(), place,
                    [&](const Priced &other) { return isSameTile(other.second, tiling); }))
      return;
    cheapest.insert(place, {cost, tiling});
    cheapest.truncate(std::min(std::ssize(cheapest), rank));
  };
  for (int64_t lanes : llvm::reverse(candidates)) {
    if (kernel.schedule.lanes != Schedule::kNone && lanes != kernel.schedule.lanes)
      continue;
    Ints rowChoices{Schedule::kNone};
    for (int64_t rows : llvm::reverse(candidates))
      if (rows != lanes && !kernel.axes[rows].reduces)
        rowChoices.push_back(rows);
    // Rows that lie further out in memory must earn their place.
    double penalty = lanes == kernel.preferredLanes ? machine.preferredLanesFactor : 1;
    // An axis that each call chooses may be short, and seldom ends with a whole vector.
    constexpr double kOpenLanesFactor = 1.25;
    penalty *= kernel.axes[lanes].isFixed() ? 1 : kOpenLanesFactor;
    for (int64_t rows : rowChoices) {
      for (const Ints &wholeRows : wholeRowChoices(kernel, lanes, rows))
        CostModel(kernel, machine, lanes, rows, wholeRows).forEachTiling([&](const Tiling &tiling) {
          offer(tiling, tiling.cycles * penalty);
        });
      penalty *= rows == Schedule::kNone ? 1 : machine.outerRowsFactor;
    }
  }
  return cheapest.empty() ? Tiling() : cheapest.back().second;
}

} // namespace benday::planning
