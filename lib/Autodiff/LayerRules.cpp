// Gradients of reductions and layers.
//
// A layer's input gets its gradient before the weights do. That is the last read of the weights,
// so their update can then happen in place.

#include "Backward.h"

namespace benday::autodiff {

static Tensor unreduce(ReduceOp op, Tensor dy, Tensor x) {
  IntsRef axes = op.getAxes();
  auto count = [&](Tensor mask) {
    return reduceKeepingAxes(Combiner::Sum, cast(mask, x.dtype()), axes);
  };
  dy = unsqueeze(dy, axes);
  if (op.getCombiner() == Combiner::Sum)
    return broadcast(dy, x.shape());
  if (op.getCombiner() == Combiner::Product)
    return dy * productOfOthers(x, reduceKeepingAxes(Combiner::Product, zeroToOne(x), axes),
                                count(equal(x, 0)));
  Tensor wins = equal(x, unsqueeze({x.builder(), op}, axes)) | isNaN(x);
  return select(wins, dy / count(wins), 0);
}

/// The sum over all rows, in all leading axes, of the outer product of a row of `a` and of `b`.
static Tensor sumOfOuterProducts(Tensor a, Tensor b) {
  return contract(unsqueeze(a, -1), unsqueeze(b, -2), axisRange(0, a.rank() - 1), -1);
}

void addMatrixGradient(const Backward::Product &product, Backward &back) {
  auto [matrix, input, dy] = product;
  // In the layout that the weights have, the update fuses with the product.
  if (auto flip = matrix.getDefiningOp<TransposeOp>();
      flip && back.maySkip(matrix) && flip.getPerm()[0] == 1)
    return back.add(flip.getInput(), sumOfOuterProducts(dy, input));
  back.add(matrix, sumOfOuterProducts(input, dy));
}

static void matMulRule(MatMulOp op, Backward &back) {
  Tensor dy = back.gradientOf(op), a = back.tensor(op.getLhs());
  Value b = op.getRhs();
  if (back.needs(op.getLhs()))
    back.add(op.getLhs(), matMul(dy, transposeMatrices(back.tensor(b))));
  if (!back.needs(b))
    return;

  // A matrix that a whole batch shares gets one product, and not the sum of one for each item.
  if (auto spread = b.getDefiningOp<BroadcastOp>();
      spread && back.maySkip(b) && shapeOf(spread.getInput()) == shapeOf(b).take_back(2))
    b = spread.getInput();
  if (shapeOf(b).size() > 2)
    return back.add(b, matMul(transposeMatrices(a), dy));
  if (back.postponed && b.getParentBlock() != op->getBlock() && !a.value().getDefiningOp<ScanOp>())
    return back.postponed->push_back({b, a, dy});
  addMatrixGradient({b, a, dy}, back);
}

static Tensor convInputGradient(Tensor dy, Tensor x, Tensor weights, ConvGeometry geometry) {
  // What the last window does not reach gets zeros: as many as there may be, if only a call tells.
  for (auto [whole, size, stride, dilation, low, high] :
       llvm::zip(x.shape().drop_front(2), weights.shape().drop_front(2), geometry.strides,
                 geometry.dilations, geometry.low, geometry.high))
    if (stride > 1)
      high -= whole.isFixed() ? (low + whole + high - (size - 1) * dilation - 1).fixed() % stride
                              : stride - 1;
  return slice(transposedConv(dy, weights, geometry), Sizes(x.rank(), 0), Ints(x.rank(), 1),
               x.shape());
}

static Tensor convWeightsGradient(Tensor dy, Tensor x, Tensor weights,
                                  const ConvGeometry &geometry) {
  Shape sizes = weights.shape().drop_front(2).fixed();
  Sizes places = dy.shape().drop_front(2);
  Size batch = x.size(0);
  int64_t groups = geometry.groups, outputs = weights.size(0).fixed() / groups;
  Tensor patches = window(padLastAxes(x, 0, geometry.low, geometry.high), sizes, geometry.strides,
                          geometry.dilations);
  // The axes are batch, group, output, input, places and taps.
  patches = reshape(patches, join({{batch, groups, 1, weights.size(1)}, places, sizes}));
  dy = reshape(dy, join({{batch, groups, outputs, 1}, places, Ints(sizes.size(), 1)}));
  Ints summed = join({0, axisRange(4, 4 + std::ssize(places))});
  return reshape(contract(patches, dy, summed, outputs > 1 ? 2 : 1), weights.shape());
}

static void convRule(ConvOp op, Backward &back) {
  Tensor dy = back.gradientOf(op), x = back.tensor(op.getInput());
  Tensor weights = back.tensor(op.getWeights());
  if (back.needs(x.value()))
    back.add(x.value(), convInputGradient(dy, x, weights, ConvGeometry::of(op)));
  if (back.needs(weights.value()))
    back.add(weights.value(), convWeightsGradient(dy, x, weights, ConvGeometry::of(op)));
}

static Tensor unpool(PoolOp op, Tensor dy, Tensor x) {
  Tensor elements = window(x, op.getSizes(), op.getStrides(), op.getDilations());
  Ints within = axisRange(dy.rank(), elements.rank());
  Tensor shares = broadcast(unsqueeze(dy, within), elements.shape());
  if (op.getCombiner() == Combiner::Max) {
    int64_t count = elementCount(op.getSizes());
    Tensor order = reshape(cast(iota(x.builder(), count), DType::Int32), op.getSizes());
    Tensor isLargest = equal(elements, unsqueeze({x.builder(), op}, within)) | isNaN(elements);
    Tensor first = reduceKeepingAxes(Combiner::Min, select(isLargest, order, count), within);
    shares = select(equal(order, first), shares, 0);
  }
  return overlapAdd(shares, x.shape(), op.getStrides(), op.getDilations());
}

static Tensor unnormalize(NormalizeOp op, Tensor dy, Tensor x) {
  auto average = [&](Tensor values) { return unsqueeze(mean(values, op.getAxes()), op.getAxes()); };
  Tensor y(x.builder(), op);
  Tensor centred = x - average(x);
  Tensor scale = 1 / sqrt(average(centred * centred) + op.getEpsilon().convertToDouble());
  Tensor meanGradient = average(dy);
  return scale * (dy - meanGradient - y * average(dy * y));
}

void addLayerRules(RuleTable &rules) {
  rules.add(unreduce);
  rules.add(matMulRule);
  rules.add(convRule);
  rules.add(unpool);
  rules.add(unnormalize);
  rules.add(+[](SoftmaxOp op, Tensor dy, Tensor x) {
    Tensor y(x.builder(), op);
    return y * (dy - reduceKeepingAxes(Combiner::Sum, dy * y, op.getAxes()));
  });
  rules.add(+[](LogSoftmaxOp op, Tensor dy, Tensor x) {
    Tensor total = reduceKeepingAxes(Combiner::Sum, dy, op.getAxes());
    return dy - exp(Tensor(x.builder(), op)) * total;
  });
}

} // namespace benday::autodiff
