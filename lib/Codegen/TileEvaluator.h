#pragma once

#include "LoopNest.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

#include <map>

namespace benday::codegen {

/// A block of iterations: where it begins along each axis, and how many indices it covers.
struct Tile {
  SmallVector<Value> origin;
  Ints counts;
  /// 1 or -1, if only run time knows which way the outermost loop goes.
  Value direction;
  /// If set, the tile is one vector wide, and only run time knows that so many of its lanes count.
  Value lanesLeft;

  /// The sum of the origin's indices times `strides`.
  Value originBy(mlir::ImplicitLocOpBuilder &builder, ArrayRef<mlir::OpFoldResult> strides) const;
};

/// One vector's worth of a tile, as offsets from the tile's origin.
using TileCell = Ints;

/// Runs the scalar bodies of a nest on the cells of one tile, as straight-line code.
///
/// A value is computed once for all the cells that agree on the axes that it depends on, and is a
/// scalar unless it depends on the lanes. So a matrix product loads each weight vector once for
/// all rows and each input once for all vectors, though nothing here knows what one is.
class TileEvaluator {
public:
  TileEvaluator(mlir::ImplicitLocOpBuilder &builder, const LoopNest &nest, const Tile &tile)
      : builder(builder), nest(nest), tile(tile), lanes(nest.schedule.lanes),
        width(nest.schedule.width) {}

  /// The cells along the axes from `first` up to `end`, with the lanes changing fastest.
  static SmallVector<TileCell> cellsOf(const LoopNest &nest, const Tile &tile, int64_t first,
                                       int64_t end);

  /// Gives an accumulator's argument its value in `cell`.
  void bind(Value argument, const TileCell &cell, Value value);
  /// A scalar or a vector, whichever `value` is in this cell.
  Value evaluate(Value value, const TileCell &cell);
  /// Always a vector, if the nest has lanes.
  Value evaluateWide(Value value, const TileCell &cell);
  /// How many of the cell's lanes lie within the tile.
  int64_t liveLanes(const TileCell &cell) const;
  /// Which lanes count, in a tile with `lanesLeft`.
  Value mask();

  /// Takes the cells in their order, and may wait for later ones.
  void store(const MemoryStream &stream, const TileCell &cell, Value value);
  /// Runs a memref.store of the body, which is how a scatter writes.
  void store(mlir::memref::StoreOp op, const TileCell &cell);

private:
  using AxisSet = uint64_t;
  using Key = std::pair<const void *, TileCell>;

  AxisSet axesOf(Value value);
  bool variesByLane(Value value);
  Key keyOf(Value value, const TileCell &cell);
  Value compute(Value value, const TileCell &cell);
  Value widen(Value scalar);

  Value index(int64_t number);
  Value plus(Value base, int64_t distance);
  Value addressOf(const MemoryStream &stream, const TileCell &cell);
  Value loadLanes(Value memory, int64_t live, llvm::function_ref<Value(int64_t)> addressOfLane);
  Value loadSpaced(Value memory, Value address, int64_t stride);
  Value addressOfLane(int64_t lane, llvm::function_ref<Value(int64_t)> addressOf);
  Value stepBy(Value address, mlir::OpFoldResult stride, int64_t count);
  Value loadWhole(Value memory, Value address);
  Value loadVector(Value memory, Value address, mlir::OpFoldResult stride, int64_t live);
  void storeVector(Value vector, Value memory, Value address, mlir::OpFoldResult stride,
                   int64_t live);
  void storeRuns(const MemoryStream &stream, const TileCell &cell, SmallVector<Value> rows);
  bool masksEdgeOf(Value argument, int64_t live) const;
  Value loadMasked(Value memory, Value address, int64_t live);
  Value loadStream(Value argument, const TileCell &cell);
  void loadSquare(Value argument, TileCell cell, int64_t rows);
  Value loadTable(mlir::memref::LoadOp op, const TileCell &cell);

  /// By how much an index grows from one lane to the next, if that is fixed; and its first lane.
  std::optional<int64_t> laneStep(Value value);
  Value firstLane(Value value, const TileCell &cell);

  mlir::ImplicitLocOpBuilder &builder;
  const LoopNest &nest;
  const Tile &tile;
  int64_t lanes;
  int64_t width;
  llvm::DenseMap<Value, AxisSet> dependences;
  std::map<Key, Value> values;
  /// Rows that wait for their neighbours in memory.
  std::map<Key, SmallVector<Value>> unstored;
  llvm::DenseMap<Value, Value> widened;
  llvm::DenseMap<const MemoryStream *, Value> bases;
  Value liveMask;
};

} // namespace benday::codegen
