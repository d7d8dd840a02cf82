#include "Prefetch.h"

#include <numeric>

namespace benday::codegen {

using llvm::divideCeilSigned;

constexpr int64_t kLineBytes = 64;

namespace {

class Prefetcher {
public:
  Prefetcher(mlir::ImplicitLocOpBuilder &builder, const LoopNest &nest, const Tile &tile,
             const MemoryStream &stream)
      : builder(builder), nest(nest), tile(tile), stream(stream), steps(numbersOf(stream.strides)),
        originSteps(numbersOf(stream.originStrides)), last(nest.axisCount() - 1),
        line(kLineBytes * 8 / elementTypeOf(stream.memory).getIntOrFloatBitWidth()) {}

  /// The first tile to read a panel would wait for all of it, and leave the memory idle while the
  /// others work. So each tile fetches its share of the next panel, a little in each step.
  ///
  /// In [24, 100] times [100, N], with tiles of 6×16, a panel has 1,600 elements and four tiles
  /// read it. Each fetches about 400 of the next, and moves on by 4 where its sum moves on by 16.
  void nextPanel() {
    if (!llvm::all_of(stream.originStrides, llvm::IsaPred<mlir::Attribute>))
      return;
    int64_t lanes = nest.schedule.lanes;
    int64_t panel = originSteps[lanes] * nest.schedule.tile[lanes];
    Ints strides = originSteps;
    int64_t tiles = 1;
    for (int64_t axis = nest.outerCount() - 1; axis > lanes; --axis) {
      std::optional<int64_t> size = mlir::getConstantIntValue(nest.sizes[axis]);
      // With more tiles than this guess, the later ones fetch panels further on.
      constexpr int64_t kUsualTiles = 4;
      strides[axis] = tiles;
      tiles *= size ? divideCeilSigned(*size, nest.schedule.tile[axis]) : kUsualTiles;
    }
    for (int64_t axis : axisRange(lanes + 1, nest.outerCount()))
      strides[axis] = divideCeilSigned(strides[axis] * panel, tiles * nest.schedule.tile[axis]);
    int64_t step = steps[last];
    if (step == 0)
      return;
    for (int64_t axis : axisRange(nest.outerCount(), nest.axisCount()))
      strides[axis] = strides[axis] / step * divideCeilSigned(step, tiles);
    Value next =
        tile.direction ? builder.create<arith::MulIOp>(tile.direction, index(panel)) : index(panel);
    fetch(builder.createOrFold<arith::AddIOp>(
              tile.originBy(builder, mlir::getAsIndexOpFoldResult(builder.getContext(), strides)),
              next),
          0, strides[last] * tile.counts[last], kSecondCache);
  }

  /// A CPU follows a stream only within a page, which steps this long soon leave.
  void laterStep() {
    constexpr int64_t kFarLines = 8;
    constexpr int64_t kStepsAhead = 12;
    if (steps[last] < kFarLines * line ||
        mlir::getConstantIntValue(nest.sizes[last]).value_or(INT64_MAX) < 4 * kStepsAhead)
      return;
    int64_t span = 1;
    for (int64_t axis : axisRange(0, nest.outerCount()))
      span += (tile.counts[axis] - 1) * std::abs(steps[axis]);
    // A short run seldom starts a line, and its start is the end of the tile before.
    int64_t start = (span - 1) % line;
    if (span <= kFarLines * line / 2)
      for (int64_t step : llvm::seq(tile.counts[last]))
        fetch(origin(), (kStepsAhead + step) * steps[last] + start, span - start, kFirstCache);
  }

  /// The tile that lies further along the rows, or without rows along the lanes.
  void laterTile() {
    int64_t lanes = nest.schedule.lanes;
    int64_t along = lanes;
    for (int64_t axis : axisRange(0, nest.outerCount()))
      if (axis != lanes && nest.schedule.tile[axis] > 1)
        along = axis;
    int64_t distance = nest.schedule.tilesAhead * nest.schedule.tile[along] * steps[along];
    if (distance == 0 || steps[lanes] != 1)
      return;
    llvm::SetVector<int64_t> lines;
    for (const TileCell &cell : TileEvaluator::cellsOf(nest, tile, 0, nest.outerCount()))
      lines.insert(std::inner_product(cell.begin(), cell.end(), steps.begin(), distance) / line);
    Value start = origin();
    for (int64_t each : lines)
      fetch(start, each * line, 1, kSecondCache);
  }

private:
  static constexpr unsigned kFirstCache = 3, kSecondCache = 2;

  Value index(int64_t number) { return builder.create<arith::ConstantIndexOp>(number); }

  /// A stride that only a call tells counts as 0, so nothing is fetched ahead along it.
  static Ints numbersOf(ArrayRef<mlir::OpFoldResult> strides) {
    return llvm::map_to_vector(strides, [](mlir::OpFoldResult each) {
      return mlir::getConstantIntValue(each).value_or(0);
    });
  }

  Value origin() { return tile.originBy(builder, stream.originStrides); }

  void fetch(Value origin, int64_t distance, int64_t count, unsigned locality) {
    for (int64_t element = 0; element < count; element += line) {
      Value address =
          builder.createOrFold<arith::AddIOp>(origin, index(stream.offset + distance + element));
      builder.create<memref::PrefetchOp>(stream.memory, address, /*isWrite=*/false, locality,
                                         /*isDataCache=*/true);
    }
  }

  mlir::ImplicitLocOpBuilder &builder;
  const LoopNest &nest;
  const Tile &tile;
  const MemoryStream &stream;
  Ints steps, originSteps;
  int64_t last;
  /// The elements of a cache line.
  int64_t line;
};

} // namespace

void prefetchTerms(mlir::ImplicitLocOpBuilder &builder, const LoopNest &nest, const Tile &tile) {
  if (nest.schedule.lanes == Schedule::kNone || nest.axisCount() == nest.outerCount())
    return;
  // Interleaved terms share their panels.
  llvm::SmallDenseSet<Value> panelled;
  for (Value term : linalg::GenericOp(nest.reduction).getRegionInputArgs()) {
    const MemoryStream &stream = nest.streams.at(term);
    Prefetcher prefetcher(builder, nest, tile, stream);
    if (!stream.isPadded)
      prefetcher.laterStep();
    else if (nest.schedule.panelsAhead != 0 && panelled.insert(stream.memory).second)
      prefetcher.nextPanel();
  }
}

void prefetchResults(mlir::ImplicitLocOpBuilder &builder, const LoopNest &nest, const Tile &tile) {
  if (nest.schedule.tilesAhead == 0 || nest.schedule.lanes >= nest.outerCount())
    return;
  for (Value operand : linalg::GenericOp(nest.results).getBody()->getArguments())
    if (auto stream = nest.streams.find(operand); stream != nest.streams.end())
      Prefetcher(builder, nest, tile, stream->second).laterTile();
}

} // namespace benday::codegen
