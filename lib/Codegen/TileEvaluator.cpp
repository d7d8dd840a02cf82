#include "TileEvaluator.h"

#include "Shuffles.h"

#include "benday/Support/Error.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

#include <numeric>

namespace benday::codegen {

static bool isInBody(Value value) {
  return mlir::isa<linalg::GenericOp>(value.getParentBlock()->getParentOp());
}

Value Tile::originBy(mlir::ImplicitLocOpBuilder &builder,
                     ArrayRef<mlir::OpFoldResult> strides) const {
  // From the outermost loop inwards, so that each partial sum can leave the loops within it.
  Value total = builder.create<arith::ConstantIndexOp>(0);
  for (auto [start, stride] : llvm::zip(origin, strides))
    if (mlir::getConstantIntValue(stride) != 0)
      total = builder.createOrFold<arith::AddIOp>(
          builder.createOrFold<arith::MulIOp>(
              start, mlir::getValueOrCreateConstantIndexOp(builder, builder.getLoc(), stride)),
          total);
  return total;
}

SmallVector<TileCell> TileEvaluator::cellsOf(const LoopNest &nest, const Tile &tile, int64_t first,
                                             int64_t end) {
  Ints axes = axisRange(first, end);
  std::ranges::stable_partition(axes, [&](int64_t axis) { return axis != nest.schedule.lanes; });
  SmallVector<TileCell> cells{TileCell(nest.axisCount(), 0)};
  for (int64_t axis : axes) {
    int64_t step = axis == nest.schedule.lanes ? nest.schedule.width : 1;
    SmallVector<TileCell> finer;
    for (const TileCell &cell : cells)
      for (int64_t offset = 0; offset < tile.counts[axis]; offset += step)
        finer.push_back(setAxes(cell, axis, offset));
    cells = std::move(finer);
  }
  return cells;
}

int64_t TileEvaluator::liveLanes(const TileCell &cell) const {
  return std::min(width, tile.counts[lanes] - cell[lanes]);
}

TileEvaluator::AxisSet TileEvaluator::axesOf(Value value) {
  if (auto known = dependences.find(value); known != dependences.end())
    return known->second;
  AxisSet axes = 0;
  if (auto stream = nest.streams.find(value); stream != nest.streams.end()) {
    for (int64_t axis : llvm::seq(nest.axisCount()))
      axes |= AxisSet{stream->second.stride(axis) != 0} << axis;
  } else if (!isInBody(value)) {
    axes = 0;
  } else if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    auto owner = mlir::cast<linalg::GenericOp>(argument.getOwner()->getParentOp());
    axes = llvm::maskTrailingOnes<AxisSet>(owner.getNumLoops());
  } else if (value.getDefiningOp<memref::LoadOp>() &&
             !value.getParentBlock()->getOps<memref::StoreOp>().empty()) {
    // Any other update of a scatter may have changed it.
    axes = llvm::maskTrailingOnes<AxisSet>(nest.axisCount());
  } else if (auto position = value.getDefiningOp<linalg::IndexOp>()) {
    axes = AxisSet{1} << position.getDim();
  } else {
    for (Value operand : value.getDefiningOp()->getOperands())
      axes |= axesOf(operand);
  }
  return dependences[value] = axes;
}

bool TileEvaluator::variesByLane(Value value) {
  return lanes != Schedule::kNone && (axesOf(value) >> lanes & 1) != 0;
}

TileEvaluator::Key TileEvaluator::keyOf(Value value, const TileCell &cell) {
  Key key{value.getAsOpaquePointer(), cell};
  AxisSet axes = axesOf(value);
  for (auto [axis, offset] : llvm::enumerate(key.second))
    offset *= static_cast<int64_t>(axes >> axis & 1);
  return key;
}

void TileEvaluator::bind(Value argument, const TileCell &cell, Value value) {
  values[keyOf(argument, cell)] = value;
}

Value TileEvaluator::evaluate(Value value, const TileCell &cell) {
  if (!isInBody(value))
    return value;
  Value &known = values[keyOf(value, cell)];
  if (!known)
    known = compute(value, cell);
  return known;
}

Value TileEvaluator::widen(Value scalar) {
  if (lanes == Schedule::kNone || mlir::isa<mlir::VectorType>(scalar.getType()))
    return scalar;
  Value &wide = widened[scalar];
  if (!wide)
    wide = builder.createOrFold<vector::BroadcastOp>(mlir::VectorType::get(width, scalar.getType()),
                                                     scalar);
  return wide;
}

Value TileEvaluator::evaluateWide(Value value, const TileCell &cell) {
  return widen(evaluate(value, cell));
}

Value TileEvaluator::compute(Value value, const TileCell &cell) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return loadStream(value, cell);
  if (auto load = mlir::dyn_cast<memref::LoadOp>(op))
    return loadTable(load, cell);
  bool isVector = variesByLane(value);
  if (mlir::isa<linalg::IndexOp>(op)) {
    Value first = firstLane(value, cell);
    if (!isVector)
      return first;
    Value steps =
        builder.create<arith::ConstantOp>(builder.getIndexVectorAttr(axisRange(0, width)));
    return builder.create<arith::AddIOp>(widen(first), steps);
  }

  SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isVector ? evaluateWide(operand, cell) : evaluate(operand, cell);
  });
  if (isVector && mlir::isa<math::FmaOp>(op))
    return builder.create<vector::FMAOp>(operands[0], operands[1], operands[2]);
  mlir::Type type = isVector ? mlir::VectorType::get(width, value.getType()) : value.getType();
  return mlir::clone(builder, op, type, operands)->getResult(0);
}

Value TileEvaluator::index(int64_t number) {
  return builder.create<arith::ConstantIndexOp>(number);
}

Value TileEvaluator::plus(Value base, int64_t distance) {
  return distance == 0 ? base : builder.createOrFold<arith::AddIOp>(base, index(distance));
}

Value TileEvaluator::stepBy(Value address, mlir::OpFoldResult stride, int64_t count) {
  if (std::optional<int64_t> fixed = mlir::getConstantIntValue(stride); fixed || count == 0)
    return plus(address, fixed.value_or(0) * count);
  return builder.create<arith::AddIOp>(
      address, builder.createOrFold<arith::MulIOp>(mlir::cast<Value>(stride), index(count)));
}

Value TileEvaluator::addressOf(const MemoryStream &stream, const TileCell &cell) {
  Value &base = bases[&stream];
  if (!base && stream.isPadded && tile.counts[lanes] < nest.schedule.tile[lanes] &&
      !mlir::getConstantIntValue(nest.sizes[lanes])) {
    // The end of a run-time size takes several small tiles, and so they may begin within a panel.
    Tile panel = tile;
    Value within =
        builder.create<arith::RemUIOp>(tile.origin[lanes], index(nest.schedule.tile[lanes]));
    panel.origin[lanes] = builder.create<arith::SubIOp>(tile.origin[lanes], within);
    base = builder.create<arith::AddIOp>(panel.originBy(builder, stream.originStrides), within);
  } else if (!base) {
    base = tile.originBy(builder, stream.originStrides);
  }
  Value address = base;
  int64_t distance = stream.offset;
  for (int64_t axis : llvm::seq(nest.axisCount())) {
    if (std::optional<int64_t> stride = stream.stride(axis))
      distance += cell[axis] * *stride;
    else
      address = stepBy(address, stream.strides[axis], cell[axis]);
  }
  return plus(address, distance);
}

Value TileEvaluator::mask() {
  if (!liveMask) {
    auto numbers = llvm::to_vector_of<int32_t>(llvm::seq(width));
    Value left = builder.create<arith::IndexCastOp>(builder.getI32Type(), tile.lanesLeft);
    liveMask = builder.create<arith::CmpIOp>(
        arith::CmpIPredicate::slt,
        builder.create<arith::ConstantOp>(builder.getI32VectorAttr(numbers)), widen(left));
  }
  return liveMask;
}

/// A lane that does not count goes where the first one does.
Value TileEvaluator::addressOfLane(int64_t lane, llvm::function_ref<Value(int64_t)> addressOf) {
  if (!tile.lanesLeft || lane == 0)
    return addressOf(lane);
  Value counts =
      builder.create<arith::CmpIOp>(arith::CmpIPredicate::slt, index(lane), tile.lanesLeft);
  Value own = addressOf(lane);
  return builder.create<arith::SelectOp>(counts, own, addressOf(0));
}

Value TileEvaluator::loadLanes(Value memory, int64_t live,
                               llvm::function_ref<Value(int64_t)> addressOf) {
  auto type = mlir::VectorType::get(width, elementTypeOf(memory));
  Value result = builder.create<arith::ConstantOp>(builder.getZeroAttr(type));
  for (int64_t lane : llvm::seq(live))
    result = builder.create<vector::InsertOp>(
        builder.create<memref::LoadOp>(memory, addressOfLane(lane, addressOf)), result, lane);
  return result;
}

Value TileEvaluator::loadWhole(Value memory, Value address) {
  return builder.create<vector::LoadOp>(mlir::VectorType::get(width, elementTypeOf(memory)), memory,
                                        address);
}

/// Takes every `stride`-th element from whole vectors, the last of which ends at the last element.
Value TileEvaluator::loadSpaced(Value memory, Value address, int64_t stride) {
  Value result;
  int64_t lane = 0;
  while (lane < width) {
    int64_t start = std::min(lane * stride, (width - 1) * (stride - 1));
    Value part = loadWhole(memory, plus(address, start));
    Ints mask = axisRange(0, width);
    for (; lane < width && lane * stride < start + width; ++lane)
      mask[lane] = width + lane * stride - start;
    result = builder.create<vector::ShuffleOp>(result ? result : part, part, mask);
  }
  return result;
}

/// The edge of a fixed axis is read as a shorter vector, as it was written. A masked load would
/// wait for such stores, and masked stores are slow on some CPUs.
Value TileEvaluator::loadVector(Value memory, Value address, mlir::OpFoldResult stride,
                                int64_t live) {
  int64_t step = mlir::getConstantIntValue(stride).value_or(0);
  if (isShuffled(step, width) && live == width && !tile.lanesLeft)
    return loadSpaced(memory, address, step);
  if (step != 1)
    return loadLanes(memory, live, [&](int64_t lane) { return stepBy(address, stride, lane); });
  auto type = mlir::VectorType::get(live, elementTypeOf(memory));
  if (tile.lanesLeft)
    return builder.create<vector::MaskedLoadOp>(
        type, memory, address, mask(),
        builder.create<arith::ConstantOp>(builder.getZeroAttr(type)));
  Value loaded = builder.create<vector::LoadOp>(type, memory, address);
  if (live == width)
    return loaded;
  Ints picks = axisRange(0, live);
  picks.resize(width, live);
  return builder.create<vector::ShuffleOp>(
      loaded, builder.create<arith::ConstantOp>(builder.getZeroAttr(type)), picks);
}

void TileEvaluator::storeVector(Value vector, Value memory, Value address,
                                mlir::OpFoldResult stride, int64_t live) {
  if (mlir::getConstantIntValue(stride) != 1) {
    auto placeOf = [&](int64_t lane) { return stepBy(address, stride, lane); };
    // The first lane comes after those that may go to its place.
    Ints order = axisRange(0, live);
    if (tile.lanesLeft)
      std::ranges::reverse(order);
    for (int64_t lane : order)
      builder.create<memref::StoreOp>(builder.create<vector::ExtractOp>(vector, lane), memory,
                                      addressOfLane(lane, placeOf));
    return;
  }
  if (tile.lanesLeft) {
    builder.create<vector::MaskedStoreOp>(memory, address, mask(), vector);
    return;
  }
  if (live < width)
    vector = builder.create<vector::ShuffleOp>(vector, vector, axisRange(0, live));
  builder.create<vector::StoreOp>(vector, memory, address);
}

/// Reads a square along the rows, where it is contiguous, and transposes it in registers.
void TileEvaluator::loadSquare(Value argument, TileCell cell, int64_t rows) {
  const MemoryStream &stream = nest.streams.at(argument);
  cell[rows] = 0;
  SmallVector<Value> square;
  for (int64_t lane : llvm::seq(width))
    square.push_back(loadWhole(stream.memory, addressOfLane(lane, [&](int64_t each) {
                                 return addressOf(stream, setAxes(cell, lanes, cell[lanes] + each));
                               })));
  transposeSquares(builder, square);
  for (int64_t row : llvm::seq(width))
    bind(argument, setAxes(cell, rows, row), square[row]);
}

/// A vector of odd length takes several loads, which counts where each step of a sum has one.
/// CPUs with long vectors have a masked load, at least of words.
bool TileEvaluator::masksEdgeOf(Value argument, int64_t live) const {
  int64_t bits = argument.getType().getIntOrFloatBitWidth();
  return argument.getParentBlock()->getParentOp() == nest.reduction && lanes < nest.outerCount() &&
         !llvm::isPowerOf2_64(live) && bits >= 32 && bits * width >= 256;
}

Value TileEvaluator::loadMasked(Value memory, Value address, int64_t live) {
  auto type = mlir::VectorType::get(width, elementTypeOf(memory));
  SmallVector<bool> isLive(live, true);
  isLive.resize(width, false);
  return builder.create<vector::MaskedLoadOp>(
      type, memory, address, builder.create<arith::ConstantOp>(builder.getBoolVectorAttr(isLive)),
      builder.create<arith::ConstantOp>(builder.getZeroAttr(type)));
}

Value TileEvaluator::loadStream(Value argument, const TileCell &cell) {
  const MemoryStream &stream = nest.streams.at(argument);
  if (!variesByLane(argument))
    return builder.create<memref::LoadOp>(stream.memory, addressOf(stream, cell));
  if (stream.isPadded && stream.stride(lanes) == 1)
    return loadWhole(stream.memory, addressOf(stream, cell));
  int64_t live = liveLanes(cell);
  if (stream.stride(lanes) == 1 && masksEdgeOf(argument, live))
    return loadMasked(stream.memory, addressOf(stream, cell), live);
  for (int64_t rows : axisRange(0, nest.axisCount())) {
    if (stream.stride(lanes) != 1 && live == width && stream.stride(rows) == 1 &&
        tile.counts[rows] == width) {
      loadSquare(argument, cell, rows);
      return evaluate(argument, cell);
    }
  }
  return loadVector(stream.memory, addressOf(stream, cell), stream.strides[lanes], live);
}

std::optional<int64_t> TileEvaluator::laneStep(Value value) {
  if (!variesByLane(value))
    return 0;
  if (value.getDefiningOp<linalg::IndexOp>())
    return 1;
  Operation *op = value.getDefiningOp();
  if (!mlir::isa_and_nonnull<arith::AddIOp, arith::MulIOp>(op))
    return std::nullopt;
  bool adds = mlir::isa<arith::AddIOp>(op);
  std::optional<int64_t> a = laneStep(op->getOperand(0));
  std::optional<int64_t> b =
      adds ? laneStep(op->getOperand(1)) : mlir::getConstantIntValue(op->getOperand(1));
  if (!a || !b)
    return std::nullopt;
  return adds ? *a + *b : *a * *b;
}

Value TileEvaluator::firstLane(Value value, const TileCell &cell) {
  if (auto position = value.getDefiningOp<linalg::IndexOp>())
    return plus(tile.origin[position.getDim()], cell[position.getDim()]);
  if (!variesByLane(value))
    return evaluate(value, cell);
  Operation *op = value.getDefiningOp();
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value each) { return firstLane(each, cell); });
  return mlir::clone(builder, op, value.getType(), operands)->getResult(0);
}

Value TileEvaluator::loadTable(memref::LoadOp op, const TileCell &cell) {
  Value address = op.getIndices().front();
  if (!variesByLane(address))
    return builder.create<memref::LoadOp>(op.getMemref(), evaluate(address, cell));
  if (std::optional<int64_t> step = laneStep(address))
    return loadVector(op.getMemref(), firstLane(address, cell), builder.getIndexAttr(*step),
                      liveLanes(cell));
  return loadLanes(op.getMemref(), liveLanes(cell), [&](int64_t lane) -> Value {
    return builder.create<vector::ExtractOp>(evaluate(address, cell), lane);
  });
}

/// `rows` are those from `cell` on, and lie side by side in memory, where the lanes do not.
void TileEvaluator::storeRuns(const MemoryStream &stream, const TileCell &cell,
                              SmallVector<Value> rows) {
  int64_t count = std::ssize(rows), live = liveLanes(cell);
  if (stream.stride(lanes) == count && isShuffled(count, width) && live == width) {
    for (auto [index, part] : llvm::enumerate(interleave(builder, rows)))
      builder.create<vector::StoreOp>(
          part, stream.memory, plus(addressOf(stream, cell), static_cast<int64_t>(index) * width));
    return;
  }
  auto side = static_cast<int64_t>(llvm::PowerOf2Ceil(count));
  rows.resize(side, rows.back());
  transposeSquares(builder, rows);
  for (int64_t lane : llvm::seq(live)) {
    Value runs = rows[lane % side];
    int64_t start = lane - lane % side;
    builder.create<vector::StoreOp>(
        builder.create<vector::ShuffleOp>(runs, runs, axisRange(start, start + count)),
        stream.memory, addressOf(stream, setAxes(cell, lanes, cell[lanes] + lane)));
  }
}

void TileEvaluator::store(const MemoryStream &stream, const TileCell &cell, Value value) {
  if (lanes == Schedule::kNone || stream.stride(lanes) == 0) {
    builder.create<memref::StoreOp>(value, stream.memory, addressOf(stream, cell));
    return;
  }
  for (int64_t rows : axisRange(0, nest.outerCount())) {
    int64_t first = cell[rows] - cell[rows] % width;
    int64_t count = std::min(width, tile.counts[rows] - first);
    if (stream.stride(lanes) == 1 || stream.stride(rows) != 1 || count == 1 || tile.lanesLeft)
      continue;
    TileCell start = setAxes(cell, rows, first);
    SmallVector<Value> &waiting = unstored[{&stream, start}];
    waiting.push_back(widen(value));
    if (std::ssize(waiting) == count)
      storeRuns(stream, start, waiting);
    return;
  }
  storeVector(widen(value), stream.memory, addressOf(stream, cell), stream.strides[lanes],
              liveLanes(cell));
}

void TileEvaluator::store(memref::StoreOp op, const TileCell &cell) {
  Value address = op.getIndices().front();
  Value value = evaluateWide(op.getValue(), cell);
  if (lanes == Schedule::kNone) {
    builder.create<memref::StoreOp>(value, op.getMemref(), evaluate(address, cell));
    return;
  }
  if (laneStep(address) != 1)
    refuse("a scatter can have lanes only where they lie side by side");
  storeVector(value, op.getMemref(), firstLane(address, cell), builder.getIndexAttr(1),
              liveLanes(cell));
}

} // namespace benday::codegen
