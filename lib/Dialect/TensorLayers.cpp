// The reductions and layers of Tensor.h.

#include "Create.h"

#include "benday/Support/Error.h"

namespace benday {

using namespace dialect;

static Tensor reduceWithLanes(Combiner combiner, Tensor x, IntsRef axes, mlir::IntegerAttr lanes) {
  Ints sorted = normalizeAxes(axes, x.rank());
  if (llvm::all_of(sorted, [&](int64_t axis) { return x.size(axis) == 1; }))
    return squeeze(x, sorted);
  return createLike<ReduceOp>(x, dropAxes(x.shape(), sorted), combiner, x.value(), IntsRef(sorted),
                              lanes);
}

Tensor reduce(Combiner combiner, Tensor x, IntsRef axes) {
  return reduceWithLanes(combiner, x, axes, {});
}

Tensor sum(Tensor x, IntsRef axes) { return reduce(Combiner::Sum, x, axes); }

Tensor sum(Tensor x, IntsRef axes, int64_t lanes) {
  return reduceWithLanes(Combiner::Sum, x, axes,
                         x.builder().getI64IntegerAttr(normalizeAxis(lanes, x.rank())));
}

Tensor mean(Tensor x, IntsRef axes) {
  // In float16 both the sum and the count overflow long before the mean does.
  Tensor wide = atLeastFloat32(x);
  Tensor total = sum(wide, axes);
  return cast(total / countAlong(wide, axes), x.dtype());
}

Tensor contract(Tensor a, Tensor b, IntsRef axes, int64_t lanes) { return sum(a * b, axes, lanes); }

Tensor matMul(Tensor a, Tensor b) {
  requireSameType(a, b);
  if (a.rank() == 0 || b.rank() == 0)
    refuse("a matrix product cannot take a scalar; use Mul");
  if (b.rank() == 1)
    return squeeze(matMul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1)
    return squeeze(matMul(unsqueeze(a, 0), b), -2);
  Size depth = simplerOf(a.size(-1), b.size(-2));
  a = conform(a, setAxes(a.shape(), a.rank() - 1, depth));
  b = conform(b, setAxes(b.shape(), b.rank() - 2, depth));
  // Checked first so that a message shows the shapes as the model has them.
  if (a.size(-1) != b.size(-2))
    matMulShape(a.shape(), b.shape());
  Sizes batch = jointShape(a.shape().drop_back(2), b.shape().drop_back(2));
  for (Tensor *operand : {&a, &b})
    *operand = broadcast(*operand, join({batch, operand->shape().take_back(2)}));
  return createLike<MatMulOp>(a, matMulShape(a.shape(), b.shape()), a.value(), b.value());
}

Tensor conv(Tensor x, Tensor weights, const ConvGeometry &geometry) {
  requireSameType(x, weights);
  if (x.rank() > 1 && weights.rank() > 1)
    x = conform(x, setAxes(x.shape(), 1, weights.size(1) * geometry.groups));
  return createLike<ConvOp>(x, convShape(x.shape(), weights.shape(), geometry), x.value(),
                            weights.value(), IntsRef(geometry.strides), IntsRef(geometry.dilations),
                            IntsRef(geometry.low), IntsRef(geometry.high), geometry.groups);
}

Tensor pool(Combiner combiner, Tensor x, IntsRef sizes, IntsRef strides, IntsRef dilations) {
  Sizes shape = windowShape(x.shape(), sizes, strides, dilations).drop_back(sizes.size());
  return createLike<PoolOp>(x, shape, combiner, x.value(), sizes, strides, dilations);
}

template <typename Op, typename... Arguments>
static Tensor alongAxes(Tensor x, IntsRef axes, const Arguments &...arguments) {
  requireFloat(x);
  return createLike<Op>(x, x.shape(), x.value(), IntsRef(normalizeAxes(axes, x.rank())),
                        arguments...);
}

Tensor softmax(Tensor x, IntsRef axes) { return alongAxes<SoftmaxOp>(x, axes); }
Tensor logSoftmax(Tensor x, IntsRef axes) { return alongAxes<LogSoftmaxOp>(x, axes); }

Tensor normalize(Tensor x, IntsRef axes, double epsilon) {
  return alongAxes<NormalizeOp>(x, axes, llvm::APFloat(epsilon));
}

} // namespace benday
