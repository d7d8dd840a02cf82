// Along each axis, m results of a filter of r taps are a product of polynomials. It is found from
// its values at m + r - 1 points, with one multiplication for each, in place of m * r.

#include "Narrow.h"

#include "benday/Dialect/Composites.h"
#include "benday/Dialect/Machine.h"
#include "benday/Fusion/Constness.h"
#include "benday/Fusion/Passes.h"
#include "benday/Support/Resources.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

#include <numbers>

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_WINOGRADPASS
#include "benday/Fusion/Passes.h.inc"

using llvm::divideCeilSigned;

namespace {

/// Lowest power first.
using Polynomial = SmallVector<double>;
using Matrix = SmallVector<Polynomial>;

/// The three matrices of one axis: results = back * ((filter * taps) . (forth * inputs)).
struct Interpolation {
  Interpolation(int64_t results, int64_t taps) : back(results) {
    // These keep the coefficients near 1, and so the rounding small. The last point is infinity.
    constexpr double kRoot = std::numbers::sqrt2;
    SmallVector<double> points{0, kRoot / 2, -kRoot / 2, kRoot, -kRoot};
    if (results + taps - 2 <= 3)
      points = {0, 1, -1};
    points.truncate(results + taps - 2);

    for (double point : points) {
      auto others = llvm::filter_to_vector(points, [&](double each) { return each != point; });
      forth.push_back(withRoots(others));
      double scale = 1;
      for (double other : others)
        scale /= point - other;
      filter.emplace_back();
      for (int64_t tap : llvm::seq(taps))
        filter.back().push_back(scale * std::pow(point, tap));
      for (auto [power, row] : llvm::enumerate(back))
        row.push_back(std::pow(point, power));
    }
    forth.push_back(withRoots(points));
    filter.emplace_back(taps, 0).back() = 1;
    back.back().push_back(1);
  }

  static Polynomial withRoots(ArrayRef<double> roots) {
    Polynomial result{1};
    for (double root : roots) {
      result.insert(result.begin(), 0);
      for (size_t power : llvm::seq(result.size() - 1))
        result[power] -= root * result[power + 1];
    }
    return result;
  }

  Matrix forth, filter, back;
};

} // namespace

static Tensor weightedSum(ArrayRef<double> factors, ArrayRef<Tensor> terms) {
  auto is = [](double a, double b) { return std::abs(a - b) < 1e-9; };
  // The sum starts from a term that needs no product, if there is one.
  auto order = llvm::to_vector(llvm::seq(factors.size()));
  std::ranges::stable_partition(order, [&](size_t i) { return is(factors[i], 1); });
  Tensor total;
  for (size_t i : order) {
    if (is(factors[i], 0))
      continue;
    if (total && is(factors[i], -1)) {
      total = total - terms[i];
      continue;
    }
    Tensor term = is(factors[i], 1) ? terms[i] : terms[i] * factors[i];
    total = total ? total + term : term;
  }
  return total;
}

/// Applies one matrix along each axis of a row-major grid of tensors. It is written out term by
/// term, which skips the zeros, and fuses into one kernel that keeps the grid in registers.
static Tensors transformGrid(Tensors grid, ArrayRef<Interpolation> axes,
                             Matrix Interpolation::*matrix) {
  // Each round consumes the last axis of the grid, and puts its result first.
  for (const Interpolation &axis : llvm::reverse(axes)) {
    size_t length = axis.forth.size();
    Tensors next((axis.*matrix).size() * grid.size() / length);
    for (size_t line : llvm::seq(grid.size() / length))
      for (auto [index, row] : llvm::enumerate(axis.*matrix))
        next[index * grid.size() / length + line] =
            weightedSum(row, ArrayRef(grid).slice(line * length, length));
    grid = std::move(next);
  }
  return grid;
}

/// The elements along the first `count` axes of `x`, in row-major order.
static Tensors unstack(Tensor x, int64_t count) {
  Tensors grid{x};
  for (int64_t size : x.shape().take_front(count).fixed())
    for (Tensor part : std::exchange(grid, {}))
      for (int64_t index : llvm::seq(size))
        grid.push_back(pick(part, 0, index));
  return grid;
}

/// The inverse of `unstack` for a grid of `sizes`, except that its axis i becomes axis 2 + 2i.
static Tensor interleave(Tensors grid, IntsRef sizes) {
  for (int64_t axis = std::ssize(sizes) - 1; axis >= 0; --axis) {
    Tensors coarser;
    for (ArrayRef<Tensor> rest = grid; !rest.empty(); rest = rest.drop_front(sizes[axis]))
      coarser.push_back(stack(rest.take_front(sizes[axis]), 2 + axis));
    grid = std::move(coarser);
  }
  return grid.front();
}

/// From [M, C, taps...] to [points..., M, C].
static Tensor transformWeights(Tensor weights, ArrayRef<Interpolation> axes) {
  for (const Interpolation &axis : llvm::reverse(axes)) {
    SmallVector<float> factors;
    for (const Polynomial &row : axis.filter)
      llvm::append_range(factors, row);
    Sizes shape = join({std::ssize(axis.filter), Ints(weights.rank() - 1, 1), weights.size(-1)});
    auto type = tensorType(shape, weights.builder().getF32Type());
    Tensor matrix =
        constant(weights.builder(), mlir::DenseElementsAttr::get(type, ArrayRef(factors)));
    weights = sum(matrix * weights, -1);
  }
  return weights;
}

/// Pads [N, C, places...] while the channels are one axis with the last place. That takes them
/// innermost in memory, where the transforms' vectors need them, by a copy if they lie otherwise.
static Tensor paddedChannelsLast(Tensor x, Sizes low, Sizes high) {
  Size channels = x.size(1);
  low.back() *= channels;
  high.back() *= channels;
  Sizes shape = dropAxes(x.shape(), 1);
  shape.back() *= channels;
  x = padLastAxes(reshape(moveAxis(x, 1, -1), shape), 0, low, high);
  shape = join({x.shape().drop_back(), *exactQuotient(x.size(-1), channels), channels});
  return moveAxis(reshape(x, shape), -1, 1);
}

/// `op`, and the cheap ops after it that treat all places alike, as its bias and its ReLU do.
static SmallVector<Operation *> withEpilogue(ConvOp op) {
  constexpr size_t kMostOps = 4;
  SmallVector<Operation *> chain{op};
  while (chain.size() <= kMostOps && chain.back()->hasOneUse()) {
    Operation *next = *chain.back()->user_begin();
    Builder builder(next->getLoc(), next);
    auto isAlike = [&](Value operand) {
      return operand.getDefiningOp() == chain.back() ||
             product(withoutRepeats({builder, operand}).shape().drop_front(2)) == 1;
    };
    if (!mlir::isa<AddOp, MulOp, ReluOp, MaxOp, MinOp>(next) ||
        next->getBlock() != op->getBlock() || !llvm::all_of(next->getOperands(), isAlike))
      break;
    chain.push_back(next);
  }
  return chain;
}

/// Applies the epilogue of `chain` to results of the shape [N, tiles..., M].
static void finish(Tensors &grid, ArrayRef<Operation *> chain) {
  for (auto [before, op] : llvm::zip(chain, chain.drop_front()))
    for (Tensor &y : grid) {
      Builder &builder = y.builder();
      Tensors operands = llvm::map_to_vector(op->getOperands(), [&](Value each) {
        return each.getDefiningOp() == before
                   ? y
                   : broadcast(moveAxis(withoutRepeats({builder, each}), 1, -1), y.shape());
      });
      y = {builder,
           mlir::clone(builder, op, y.value().getType(), valuesOf(operands))->getResult(0)};
      // A profile names the kernel after its last op.
      y.value().setLoc(builder.getLoc());
    }
}

/// Computes a convolution and its epilogue in tiles of `tile` results.
static Tensor convolveInTiles(Builder &builder, ArrayRef<Operation *> chain, IntsRef tile) {
  auto op = mlir::cast<ConvOp>(chain.front());
  Tensor x(builder, op.getInput()), weights(builder, op.getWeights());
  Sizes places = shapeOf(op).drop_front(2);
  int64_t rank = std::ssize(places);
  SmallVector<Interpolation, 2> axes;
  Ints points;
  Sizes covered, high(op.getHigh());
  for (auto [results, taps, size, end] :
       llvm::zip(tile, weights.shape().drop_front(2).fixed(), places, high)) {
    axes.emplace_back(results, taps);
    points.push_back(results + taps - 1);
    covered.push_back(ceilDiv(size, results) * results);
    end += covered.back() - size;
  }

  // Weights that change come first, so that the other three kernels can share bands.
  weights = unsqueeze(transformWeights(weights, axes), axisRange(rank, 2 * rank + 1));
  // [points..., N, tiles..., C]
  x = window(paddedChannelsLast(x, op.getLow(), high), points, tile, Ints(rank, 1));
  x = transpose(x, join({axisRange(2 + rank, x.rank()), 0, axisRange(2, 2 + rank), 1}));
  x = stack(transformGrid(unstack(x, rank), axes, &Interpolation::forth), 0);
  x = reshape(x, join({points, x.shape().drop_front()}));
  Tensor y = contract(unsqueeze(x, -2), weights, -1, /*lanes=*/-2);
  Tensors results = transformGrid(unstack(y, rank), axes, &Interpolation::back);
  finish(results, chain);
  y = interleave(results, tile);

  y = moveAxis(reshape(y, join({y.size(0), covered, y.size(-1)})), -1, 1);
  for (auto [axis, size] : llvm::enumerate(places))
    y = narrow(y, 2 + static_cast<int64_t>(axis), 0, size);
  return y;
}

namespace {

struct WeightCosts {
  double bytesPerCycle;
  /// To transform and pack one vector, where each call has other weights.
  double transformCycles;
};

} // namespace

/// An estimate for tiles of `tile` results. Those of one result stand for the plain convolution.
static double cyclesInTiles(ConvOp op, IntsRef tile, const Machine &machine, WeightCosts costs) {
  int64_t width = machine.vectorBytes / 4;
  IntsRef weights = op.getWeights().getType().getShape();
  double points = 1, tiles = static_cast<double>(std::max<int64_t>(shapeOf(op)[0].least(), 1));
  for (auto [results, taps, size] :
       llvm::zip(tile, weights.drop_front(2), shapeOf(op).drop_front(2).usual())) {
    points *= static_cast<double>(results + taps - 1);
    tiles *= static_cast<double>(divideCeilSigned(size, results));
  }
  auto outputVectors = static_cast<double>(divideCeilSigned(weights[0], width));
  auto inputVectors = static_cast<double>(divideCeilSigned(weights[1], width));
  double weightVectors = points * outputVectors * static_cast<double>(weights[1]);
  double products =
      weightVectors * std::max(tiles / 2, static_cast<double>(4 * width) / costs.bytesPerCycle);
  if (elementCount(tile) == 1)
    return products;
  return machine.shortProductFactor * products + weightVectors * costs.transformCycles +
         points * tiles * (inputVectors + outputVectors) * machine.transformCycles;
}

/// How fast a call reads the weights. Those of a small network stay in the cache between calls,
/// even when they have grown.
static double weightBytesPerCycle(Operation *function, const Machine &machine) {
  constexpr int64_t kGrowth = 4;
  int64_t count = 0;
  function->walk([&](WeightOp op) { count += op.getType().getNumElements(); });
  return 4 * count * kGrowth <= machine.cacheBytes ? machine.cachedBytesPerCycle
                                                   : machine.memoryBytesPerCycle;
}

/// The cheapest tile, which may be that of one result.
static Ints chooseTile(ConvOp op, const Machine &machine, WeightCosts costs) {
  /// More points along an axis would round too much, and more in all would not fit a kernel.
  constexpr int64_t kMostAxes = 2;
  constexpr int64_t kLeastChannels = 8;
  IntsRef weights = op.getWeights().getType().getShape();
  IntsRef taps = weights.drop_front(2);
  SmallVector<Ints> tiles{{}};
  for (int64_t count : taps)
    for (const Ints &start : std::exchange(tiles, {}))
      for (int64_t points : {1, 4, 6})
        if (count == 1 ? points == 1 : points > count)
          tiles.push_back(join({start, points - count + 1}));

  Ints best(taps.size(), 1);
  auto isOne = [](int64_t each) { return each == 1; };
  // A microcontroller has no room for the larger weights, nor for the tiles.
  if (!machine.hasCache() || !elementTypeOf(op).isF32() || op.getGroups() != 1 ||
      std::ssize(taps) > kMostAxes ||
      !llvm::all_of(join({op.getStrides(), op.getDilations()}), isOne) ||
      llvm::is_contained(shapeOf(op), 0) || !shapeOf(op.getWeights()).isFixed() ||
      weights[1] < kLeastChannels || std::max(weights[0], weights[1]) < machine.vectorBytes / 4)
    return best;
  for (const Ints &tile : tiles)
    if (cyclesInTiles(op, tile, machine, costs) < cyclesInTiles(op, best, machine, costs))
      best = tile;
  return best;
}

/// Whether `value` is soon cut to whole numbers or tested for equality. A convolution of small
/// integers is exact, where the transforms might give 2.9999 for 3.
static bool mustBeExact(Value value) {
  constexpr size_t kMostValues = 32;
  llvm::SetVector<Value> reached(llvm::from_range, ArrayRef(value));
  for (size_t i = 0; i < std::min(reached.size(), kMostValues); ++i)
    for (Operation *user : reached[i].getUsers()) {
      if (mlir::isa<FloorOp, RoundOp, EqualOp>(user) ||
          (mlir::isa<CastOp>(user) && elementTypeOf(user->getResult(0)).isInteger()))
        return true;
      if ((isElementwise(user) || isView(user) || mlir::isa<PoolOp>(user)) &&
          !elementTypeOf(user->getResult(0)).isInteger())
        reached.insert(user->getResult(0));
    }
  return false;
}

/// Whether `weights` are those of a transposed convolution, such as an input's gradient.
static bool isMirrored(Value weights) {
  Operation *view = weights.getDefiningOp();
  if (auto part = mlir::dyn_cast_or_null<SliceOp>(view))
    return llvm::is_contained(part.getSteps(), -1);
  return view && isView(view) && isMirrored(view->getOperand(0));
}

namespace {

struct WinogradPass : impl::WinogradPassBase<WinogradPass> {
  using Base::Base;

  void transform() override {
    Machine machine = machineOf(getOperation());
    if (vectorBytes != -1)
      requireVectorBytes(machine.vectorBytes = vectorBytes);
    Constness isConstant(getOperation());
    double bytesPerCycle = weightBytesPerCycle(getOperation(), machine);
    SmallVector<std::pair<ConvOp, Ints>> chosen;
    getOperation().walk([&](ConvOp op) {
      // In training, more rounding of the forward pass tips more ReLUs and maxima, and the
      // optimizer magnifies each. Quantised weights would grow by up to sixteen times.
      Value weights = op.getWeights();
      if (isConstant(weights) ? bool(weights.getDefiningOp<DequantizeOp>()) : !isMirrored(weights))
        return;
      constexpr double kTransformsPerWeight = 8;
      WeightCosts costs{bytesPerCycle, 0};
      if (!isConstant(weights))
        costs = {machine.cachedBytesPerCycle, kTransformsPerWeight * machine.transformCycles};
      if (Ints tile = chooseTile(op, machine, costs); elementCount(tile) > 1 && !mustBeExact(op))
        chosen.emplace_back(op, tile);
    });
    for (auto &[op, tile] : chosen) {
      requireRoom("planning");
      SmallVector<Operation *> chain = withEpilogue(op);
      Builder builder(op.getLoc(), chain.back());
      chain.back()->getResult(0).replaceAllUsesWith(convolveInTiles(builder, chain, tile).value());
      for (Operation *replaced : llvm::reverse(chain))
        replaced->erase();
    }
  }
};

} // namespace
} // namespace benday
