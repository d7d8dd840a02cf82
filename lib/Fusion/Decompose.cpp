#include "Gates.h"

#include "benday/Dialect/Machine.h"
#include "benday/Dialect/Tensor.h"
#include "benday/Fusion/Passes.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_DECOMPOSEPASS
#include "benday/Fusion/Passes.h.inc"

/// Takes a constant factor off `x` and into `factors`, unless the scaled tensor is needed anyway.
static Tensor peelFactor(Tensor x, Tensors &factors) {
  auto mul = x.value().getDefiningOp<MulOp>();
  mlir::TypedAttr factor = mul && mul->hasOneUse() ? splatOf(mul.getRhs()) : nullptr;
  auto real = mlir::dyn_cast_or_null<mlir::FloatAttr>(factor);
  // A factor far from 1 may be what keeps the sum from overflowing.
  constexpr int kLargestExponent = 8;
  if (!real || !real.getValue().isNormal() || std::abs(ilogb(real.getValue())) > kLargestExponent)
    return x;
  factors.push_back(full(x.builder(), x.dtype(), {}, real.getValueAsDouble()));
  return {x.builder(), mul.getLhs()};
}

/// [..., M, 1, K] times [..., 1, N, K], summed over K.
static Tensor decomposeMatMul(Tensor a, Tensor b) {
  Tensors factors;
  a = peelFactor(a, factors);
  b = peelFactor(b, factors);
  Tensor result = contract(unsqueeze(a, -2), unsqueeze(moveAxis(b, -1, -2), -3), -1, /*lanes=*/-2);
  for (Tensor factor : factors)
    result = result * factor;
  return result;
}

static Tensor splitAxis(Tensor x, int64_t axis, int64_t groups) {
  Sizes shape = setAxes(x.shape(), axis, floorDiv(x.size(axis), groups));
  shape.insert(shape.begin() + axis, groups);
  return reshape(x, shape);
}

/// With one term there is no sum, and the product can join the kernel that reads it.
static Tensor sumOfProducts(Tensor x, Tensor weights, IntsRef axes, int64_t lanes) {
  if (product(x.shape().take_back(axes.size())) != 1)
    return contract(x, weights, axes, lanes);
  return reshape(x, x.shape().drop_back(axes.size())) *
         reshape(weights, weights.shape().drop_back(axes.size()));
}

/// A signal with very few channels has its steps in the lanes. With more, a single step would
/// touch too many cache lines: one for each channel and tap.
static bool runsAlongSteps(Tensor windows, Tensor weights, const ConvGeometry &geometry,
                           int64_t width) {
  constexpr int64_t kMostChannels = 5;
  auto isFew = [&](const Size &channels) {
    return channels.usual() <= std::min(width / 2, kMostChannels);
  };
  Size inputs = windows.size(1);
  return windows.rank() == 4 && geometry.strides.front() == 1 && windows.size(2).usual() >= width &&
         (isFew(weights.size(0)) || (inputs != 1 && isFew(inputs)));
}

/// [N, G, 1, steps, C/G, taps] times [G, M/G, 1, C/G, taps]. The result is channels-first.
static Tensor convolveAlongSteps(Tensor windows, Tensor weights, int64_t groups) {
  Tensor x = unsqueeze(moveAxis(splitAxis(windows, 1, groups), 2, 3), 2);
  Tensor y = sumOfProducts(x, unsqueeze(splitAxis(weights, 0, groups), 2), {4, 5}, /*lanes=*/3);
  return reshape(y, {y.size(0), weights.size(0), y.size(3)});
}

/// [N, places..., G, 1, C/G, taps...] times [G, M/G, C/G, taps...], summed over C/G and the taps.
/// The result is thus channels-last, and seen through a transpose.
static Tensor decomposeConv(Tensor x, Tensor weights, const ConvGeometry &geometry, int64_t width) {
  int64_t spatial = x.rank() - 2;
  Ints low{0, 0};
  Ints high{0, 0};
  llvm::append_range(low, geometry.low);
  llvm::append_range(high, geometry.high);
  if (llvm::count(low, 0) + llvm::count(high, 0) < 2 * x.rank())
    x = pad(x, 0, low, high);
  x = window(x, weights.shape().drop_front(2).fixed(), geometry.strides, geometry.dilations);

  if (runsAlongSteps(x, weights, geometry, width))
    return convolveAlongSteps(x, weights, geometry.groups);

  int64_t group = spatial + 1;
  x = unsqueeze(splitAxis(moveAxis(x, 1, group), group, geometry.groups), group + 1);
  weights = splitAxis(weights, 0, geometry.groups);
  bool isDepthwise = weights.size(1) == 1;
  Tensor y =
      sumOfProducts(x, weights, axisRange(group + 2, x.rank()), isDepthwise ? group : group + 1);

  Sizes shape = join({y.shape().drop_back(2), product(y.shape().take_back(2))});
  return moveAxis(reshape(y, shape), -1, 1);
}

/// Sums of float16 need more range and precision than float16 has.
static Tensor inFloat32(Tensor x, llvm::function_ref<Tensor(Tensor)> formula) {
  return cast(formula(cast(x, widened(x.dtype()))), x.dtype());
}

static Tensor belowMaximum(Tensor x, IntsRef axes) {
  return x - unsqueeze(reduce(Combiner::Max, x, axes), axes);
}

static Tensor decomposeSoftmax(Tensor x, IntsRef axes) {
  Tensor powers = exp(belowMaximum(x, axes));
  return powers * unsqueeze(1 / sum(powers, axes), axes);
}

static Tensor decomposeLogSoftmax(Tensor x, IntsRef axes) {
  Tensor shifted = belowMaximum(x, axes);
  return shifted - unsqueeze(log(sum(exp(shifted), axes)), axes);
}

/// Centres before squaring: the mean of squares less the squared mean cancels catastrophically.
static Tensor decomposeNormalize(Tensor x, IntsRef axes, double epsilon) {
  Tensor centred = x - unsqueeze(mean(x, axes), axes);
  return centred * unsqueeze(1 / sqrt(mean(centred * centred, axes) + epsilon), axes);
}

/// A very long sum is often a mean that is then subtracted, which magnifies its error. Products are
/// left alone: float64 would slow them severalfold, and `restartLongSums` bounds their drift.
static Tensor widenLongSum(Builder &builder, ReduceOp op) {
  constexpr int64_t kMostFloat32Terms = 1 << 14;
  Tensor x(builder, op.getInput());
  if (op.getCombiner() != Combiner::Sum || op.getLanesAttr() || x.dtype() != DType::Float32 ||
      elementCount(permute(x.shape(), op.getAxes()).usual()) <= kMostFloat32Terms)
    return {};
  return cast(sum(cast(x, DType::Float64), op.getAxes()), DType::Float32);
}

/// Merges a reduction of a reduction, as the gradient of a weight shared over a batch is.
static Tensor simplifyReduce(Builder &builder, ReduceOp op) {
  Tensor x(builder, op.getInput());
  if (llvm::is_contained(x.shape(), 0))
    return broadcast(identity(builder, x.dtype(), op.getCombiner()), shapeOf(op));
  auto inner = op.getInput().getDefiningOp<ReduceOp>();
  if (!inner || !inner->hasOneUse() || inner.getCombiner() != op.getCombiner() ||
      inner->getBlock() != op->getBlock())
    return {};
  Ints kept = dropAxes(axisRange(0, std::ssize(shapeOf(inner.getInput()))), inner.getAxes());
  Ints axes = permute(kept, op.getAxes());
  llvm::append_range(axes, inner.getAxes());
  llvm::sort(axes);
  return {builder, builder.create<ReduceOp>(op.getType(), op.getCombiner(), inner.getInput(),
                                            IntsRef(axes), inner.getLanesAttr())};
}

static Tensors inlineSingleStep(Builder &builder, ScanOp op) {
  Tensors arguments = tensorsOf(builder, op.getStates());
  for (Tensor sequence : tensorsOf(builder, op.getSequences()))
    arguments.push_back(squeeze(sequence, 0));
  mlir::IRMapping mapping;
  mapping.map(op.getBody()->getArguments(), valuesOf(arguments));
  for (Operation &inner : op.getBody()->without_terminator())
    builder.clone(inner, mapping);
  Tensors results;
  for (Value yielded : op.getBody()->getTerminator()->getOperands()) {
    Tensor result(builder, mapping.lookupOrDefault(yielded));
    results.push_back(results.size() < op.getStates().size() ? result : unsqueeze(result, 0));
  }
  return results;
}

/// What replaces `op`, or null if it stays.
static Tensor decompose(Builder &builder, Operation *op) {
  Tensors operands = tensorsOf(builder, op->getOperands());
  Tensor x = operands.empty() ? Tensor() : operands.front();
  return llvm::TypeSwitch<Operation *, Tensor>(op)
      .Case<DetachOp, WatchOp>([&](auto) { return x; })
      .Case([&](SumOp) {
        return std::accumulate(operands.begin() + 1, operands.end(), x,
                               [](Tensor a, Tensor b) { return a + b; });
      })
      .Case([&](MatMulOp) { return decomposeMatMul(x, operands[1]); })
      .Case([&](ConvOp conv) {
        if (llvm::is_contained(shapeOf(conv), 0))
          return full(builder, x.dtype(), shapeOf(conv), 0);
        return decomposeConv(x, operands[1], ConvGeometry::of(conv),
                             machineOf(op).vectorBytes / infoOf(widened(x.dtype())).bytes);
      })
      .Case([&](PoolOp pool) {
        Tensor windows = window(x, pool.getSizes(), pool.getStrides(), pool.getDilations());
        return reduce(pool.getCombiner(), windows, axisRange(x.rank(), windows.rank()));
      })
      .Case([&](SoftmaxOp norm) {
        return inFloat32(x, [&](Tensor wide) { return decomposeSoftmax(wide, norm.getAxes()); });
      })
      .Case([&](LogSoftmaxOp norm) {
        return inFloat32(x, [&](Tensor wide) { return decomposeLogSoftmax(wide, norm.getAxes()); });
      })
      .Case([&](NormalizeOp norm) {
        double epsilon = norm.getEpsilon().convertToDouble();
        return inFloat32(
            x, [&](Tensor wide) { return decomposeNormalize(wide, norm.getAxes(), epsilon); });
      })
      .Case([&](ReduceOp reduce) {
        Tensor simpler = simplifyReduce(builder, reduce);
        return simpler ? simpler : widenLongSum(builder, reduce);
      })
      .Default(Tensor());
}

namespace {

struct DecomposePass : impl::DecomposePassBase<DecomposePass> {
  void transform() override {
    separateGates(getOperation());
    // The second sweep meets the reductions that the first one makes.
    if (mlir::failed(sweep()) || mlir::failed(sweep()))
      signalPassFailure();
  }

  mlir::LogicalResult sweep() {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops)
      if (mlir::failed(reportRefusals([&] { rewrite(op); }, [&] { return op->getLoc(); })))
        return mlir::failure();
    return mlir::success();
  }

  static void rewrite(Operation *op) {
    Builder builder(op->getLoc(), op);
    Tensors results;
    if (auto scan = mlir::dyn_cast<ScanOp>(op); scan && scan.getLength() == 1 && !scan.getLengths())
      results = inlineSingleStep(builder, scan);
    else if (Tensor result = decompose(builder, op))
      results = {result};
    else
      return;
    op->replaceAllUsesWith(valuesOf(results));
    op->erase();
  }
};

} // namespace
} // namespace benday
