#include "TileEvaluator.h"

#include "benday/Support/Error.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

#include <numeric>

namespace benday::codegen {

static bool isInBody(Value value) {
  return mlir::isa<linalg::GenericOp>(value.getParentBlock()->getParentOp());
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
    for (auto [axis, stride] : llvm::enumerate(stream->second.strides))
      axes |= AxisSet{stride != 0} << axis;
  } else if (!isInBody(value)) {
    axes = 0;
  } else if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    auto owner = mlir::cast<linalg::GenericOp>(argument.getOwner()->getParentOp());
    axes = llvm::maskTrailingOnes<AxisSet>(owner.getNumLoops());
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

Value TileEvaluator::addressOf(const MemoryStream &stream, const TileCell &cell) {
  Value &base = bases[&stream];
  if (!base) {
    // From the outermost loop inwards, so that each partial sum can leave the loops within it.
    base = index(0);
    for (auto [origin, stride] : llvm::zip(tile.origin, stream.originStrides))
      if (stride != 0)
        base = builder.createOrFold<arith::AddIOp>(
            builder.createOrFold<arith::MulIOp>(origin, index(stride)), base);
  }
  return plus(base,
              std::inner_product(cell.begin(), cell.end(), stream.strides.begin(), stream.offset));
}

Value TileEvaluator::loadLanes(Value memory, int64_t live,
                               llvm::function_ref<Value(int64_t)> addressOfLane) {
  auto type = mlir::VectorType::get(width, elementTypeOf(memory));
  Value result = builder.create<arith::ConstantOp>(builder.getZeroAttr(type));
  for (int64_t lane : llvm::seq(live))
    result = builder.create<vector::InsertOp>(
        builder.create<memref::LoadOp>(memory, addressOfLane(lane)), result, lane);
  return result;
}

/// Takes every `stride`-th element from whole vectors, the last of which ends at the last element.
Value TileEvaluator::loadSpaced(Value memory, Value address, int64_t stride) {
  Value result;
  int64_t lane = 0;
  while (lane < width) {
    int64_t start = std::min(lane * stride, (width - 1) * (stride - 1));
    Value part = loadVector(memory, plus(address, start), 1, width);
    Ints mask = axisRange(0, width);
    for (; lane < width && lane * stride < start + width; ++lane)
      mask[lane] = width + lane * stride - start;
    result = builder.create<vector::ShuffleOp>(result ? result : part, part, mask);
  }
  return result;
}

/// The edge of an axis is read as a shorter vector. Masked moves are slow on some CPUs, and
/// missing on others.
Value TileEvaluator::loadVector(Value memory, Value address, int64_t stride, int64_t live) {
  if (stride > 1 && stride <= kMostShuffledStride && live == width)
    return loadSpaced(memory, address, stride);
  if (stride != 1)
    return loadLanes(memory, live, [&](int64_t lane) { return plus(address, lane * stride); });
  auto type = mlir::VectorType::get(live, elementTypeOf(memory));
  Value loaded = builder.create<vector::LoadOp>(type, memory, address);
  if (live == width)
    return loaded;
  Ints mask = axisRange(0, live);
  mask.resize(width, live);
  return builder.create<vector::ShuffleOp>(
      loaded, builder.create<arith::ConstantOp>(builder.getZeroAttr(type)), mask);
}

void TileEvaluator::storeVector(Value vector, Value memory, Value address, int64_t stride,
                                int64_t live) {
  if (stride != 1) {
    for (int64_t lane : llvm::seq(live))
      builder.create<memref::StoreOp>(builder.create<vector::ExtractOp>(vector, lane), memory,
                                      plus(address, lane * stride));
    return;
  }
  if (live < width)
    vector = builder.create<vector::ShuffleOp>(vector, vector, axisRange(0, live));
  builder.create<vector::StoreOp>(vector, memory, address);
}

/// Reads a square along the rows, where it is contiguous, and transposes it in registers. Each
/// round swaps one bit of the row's number with that bit of the lane's.
void TileEvaluator::loadSquare(Value argument, TileCell cell, int64_t rows) {
  const MemoryStream &stream = nest.streams.at(argument);
  cell[rows] = 0;
  SmallVector<Value> square;
  for (int64_t lane : llvm::seq(width))
    square.push_back(loadVector(
        stream.memory, addressOf(stream, setAxes(cell, lanes, cell[lanes] + lane)), 1, width));
  for (int64_t bit = 1; bit < width; bit *= 2) {
    Ints lower;
    Ints upper;
    for (int64_t lane : llvm::seq(width)) {
      lower.push_back((lane & bit) != 0 ? width + lane - bit : lane);
      upper.push_back(lower.back() + bit);
    }
    for (int64_t row : llvm::seq(width)) {
      if ((row & bit) != 0)
        continue;
      Value a = square[row];
      Value b = square[row + bit];
      square[row] = builder.create<vector::ShuffleOp>(a, b, lower);
      square[row + bit] = builder.create<vector::ShuffleOp>(a, b, upper);
    }
  }
  for (int64_t row : llvm::seq(width))
    bind(argument, setAxes(cell, rows, row), square[row]);
}

Value TileEvaluator::loadStream(Value argument, const TileCell &cell) {
  const MemoryStream &stream = nest.streams.at(argument);
  if (!variesByLane(argument))
    return builder.create<memref::LoadOp>(stream.memory, addressOf(stream, cell));
  int64_t live = stream.isPadded ? width : liveLanes(cell);
  for (int64_t rows : axisRange(0, nest.axisCount())) {
    if (stream.strides[lanes] != 1 && live == width && stream.strides[rows] == 1 &&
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
    return loadVector(op.getMemref(), firstLane(address, cell), *step, liveLanes(cell));
  return loadLanes(op.getMemref(), liveLanes(cell), [&](int64_t lane) -> Value {
    return builder.create<vector::ExtractOp>(evaluate(address, cell), lane);
  });
}

void TileEvaluator::store(const MemoryStream &stream, const TileCell &cell, Value value) {
  Value address = addressOf(stream, cell);
  if (lanes == Schedule::kNone || stream.strides[lanes] == 0)
    builder.create<memref::StoreOp>(value, stream.memory, address);
  else
    storeVector(widen(value), stream.memory, address, stream.strides[lanes], liveLanes(cell));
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
  storeVector(value, op.getMemref(), firstLane(address, cell), 1, liveLanes(cell));
}

} // namespace benday::codegen
