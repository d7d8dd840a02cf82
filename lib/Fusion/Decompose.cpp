#include "Gates.h"
#include "Gathers.h"
#include "Products.h"

#include "benday/Dialect/Composites.h"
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

/// Matrices that are repeated and then merged into one axis, as the keys that several heads share,
/// would be copied. This gives them as they were before the merge.
static Tensor withBatchUnmerged(Tensor x) {
  Operation *op = x.value().getDefiningOp();
  if (!mlir::isa_and_present<TransposeOp, ReshapeOp>(op))
    return x;
  Tensor before(x.builder(), op->getOperand(0));
  if (auto flip = mlir::dyn_cast<TransposeOp>(op)) {
    if (!llvm::equal(flip.getPerm().drop_back(2), axisRange(0, x.rank() - 2)))
      return x;
    Tensor unmerged = withBatchUnmerged(before);
    return unmerged.value() == before.value() ? x : transposeMatrices(unmerged);
  }
  bool keepsMatrices =
      before.rank() > x.rank() && before.shape().take_back(2) == x.shape().take_back(2);
  return keepsMatrices && before.value().getDefiningOp<BroadcastOp>() ? before : x;
}

static Tensor decomposeMatMul(Tensor a, Tensor b) {
  Tensors factors;
  a = peelFactor(a, factors);
  b = peelFactor(b, factors);
  Sizes shape = setAxes(a.shape(), a.rank() - 1, b.size(-1));
  Tensor columns = withBatchUnmerged(moveAxis(b, -1, -2));
  a = reshape(a, join({columns.shape().drop_back(2), a.shape().take_back(2)}));
  Tensor result = reshape(sumOverColumns(a, columns, std::multiplies()), shape);
  for (Tensor factor : factors)
    result = result * factor;
  return result;
}

/// Windows that overlap much are reduced one axis at a time: 5 + 5 terms in place of 5 * 5. That
/// stores a tensor in between, so it is not for a CPU whose memory is scarce.
static Tensor decomposePool(PoolOp op, Tensor x) {
  constexpr int64_t kTermsPerStore = 6;
  auto reduceWindows = [&](IntsRef sizes, IntsRef strides) {
    Tensor windows = window(x, sizes, strides, op.getDilations());
    return reduce(op.getCombiner(), windows, axisRange(x.rank(), windows.rank()));
  };
  Ints sizes(op.getSizes()), strides(op.getStrides()), ones(sizes.size(), 1);
  for (int64_t axis : llvm::seq(std::ssize(sizes) - 1)) {
    int64_t rest = elementCount(IntsRef(sizes).drop_front(axis + 1));
    int64_t partsPerResult = elementCount(IntsRef(strides).drop_front(axis + 1));
    if (!machineOf(op).hasCache() || x.dtype() != widened(x.dtype()) ||
        partsPerResult * (sizes[axis] + kTermsPerStore) + rest >= sizes[axis] * rest)
      break;
    x = reduceWindows(setAxes(ones, axis, std::exchange(sizes[axis], 1)),
                      setAxes(ones, axis, std::exchange(strides[axis], 1)));
  }
  return reduceWindows(sizes, strides);
}

/// Sums of float16 need more range and precision than float16 has.
static Tensor inFloat32(Tensor x, llvm::function_ref<Tensor(Tensor)> formula) {
  return cast(formula(cast(x, widened(x.dtype()))), x.dtype());
}

static Tensor decomposeSoftmax(Tensor x, IntsRef axes) {
  Tensor powers = exp(x - reduceKeepingAxes(Combiner::Max, x, axes));
  return powers * unsqueeze(1 / sum(powers, axes), axes);
}

/// The difference is written in two ways, so that each kernel computes it and none stores it.
static Tensor decomposeLogSoftmax(Tensor x, IntsRef axes) {
  Tensor most = reduceKeepingAxes(Combiner::Max, x, axes);
  Tensor total = unsqueeze(log(sum(exp(x - most), axes)), axes);
  return x + -most - total;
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
      elementCount(permute(x.shape(), op.getAxes()).usual()) <= kMostFloat32Terms ||
      machineOf(op).floatBytes < 8)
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
        auto geometry = ConvGeometry::of(conv);
        return sumOverWindows(paddedFor(geometry, x, 0), operands[1], geometry, std::multiplies(),
                              machineOf(op).lanesOf(infoOf(widened(x.dtype())).bytes));
      })
      .Case<GatherOp, SliceOp>([&](auto) { return gatherOnlyWhatIsKept(builder, op); })
      .Case([&](PoolOp pool) { return decomposePool(pool, x); })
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
