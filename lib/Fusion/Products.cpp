#include "Products.h"

namespace benday::fusion {

/// [..., M, 1, K] times [..., 1, N, K], summed over K.
Tensor sumOverColumns(Tensor rows, Tensor columns, Multiply multiply) {
  rows = unsqueeze(rows, -2);
  return sum(multiply(rows, unsqueeze(columns, -3)), -1, /*lanes=*/-2);
}

Tensor splitAxis(Tensor x, int64_t axis, int64_t groups) {
  Sizes shape = setAxes(x.shape(), axis, floorDiv(x.size(axis), groups));
  shape.insert(shape.begin() + axis, groups);
  return reshape(x, shape);
}

Tensor mergeAxes(Tensor x, int64_t axis) {
  Sizes shape = x.shape();
  return reshape(
      x, join({shape.take_front(axis), shape[axis] * shape[axis + 1], shape.drop_front(axis + 2)}));
}

Tensor paddedFor(const ConvGeometry &geometry, Tensor x, const Operand &value) {
  Ints low = join({{0, 0}, geometry.low}), high = join({{0, 0}, geometry.high});
  return llvm::count(low, 0) + llvm::count(high, 0) < 2 * x.rank() ? pad(x, value, low, high) : x;
}

/// With one term there is no sum, and the product can join the kernel that reads it.
static Tensor sumOfProducts(Tensor x, Tensor weights, IntsRef axes, int64_t lanes,
                            Multiply multiply) {
  if (product(x.shape().take_back(axes.size())) != 1)
    return sum(multiply(x, weights), axes, lanes);
  return multiply(reshape(x, x.shape().drop_back(axes.size())),
                  reshape(weights, weights.shape().drop_back(axes.size())));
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
static Tensor convolveAlongSteps(Tensor windows, Tensor weights, int64_t groups,
                                 Multiply multiply) {
  Tensor x = unsqueeze(moveAxis(splitAxis(windows, 1, groups), 2, 3), 2);
  weights = unsqueeze(splitAxis(weights, 0, groups), 2);
  return mergeAxes(sumOfProducts(x, weights, {4, 5}, /*lanes=*/3, multiply), 1);
}

/// [N, places..., G, 1, C/G, taps...] times [G, M/G, C/G, taps...], summed over C/G and the taps.
/// The result is thus channels-last, and seen through a transpose.
Tensor sumOverWindows(Tensor x, Tensor weights, const ConvGeometry &geometry, Multiply multiply,
                      std::optional<int64_t> width) {
  int64_t group = x.rank() - 1;
  x = window(x, weights.shape().drop_front(2).fixed(), geometry.strides, geometry.dilations);
  if (width && runsAlongSteps(x, weights, geometry, *width))
    return convolveAlongSteps(x, weights, geometry.groups, multiply);

  x = unsqueeze(splitAxis(moveAxis(x, 1, group), group, geometry.groups), group + 1);
  weights = splitAxis(weights, 0, geometry.groups);
  bool isDepthwise = weights.size(1) == 1;
  Tensor y = sumOfProducts(x, weights, axisRange(group + 2, x.rank()),
                           isDepthwise ? group : group + 1, multiply);
  return moveAxis(mergeAxes(y, group), -1, 1);
}

int64_t readersOf(Value factor, ReduceOp reduce) {
  auto spread = factor.getDefiningOp<BroadcastOp>();
  if (!spread)
    return 1;
  Sizes shape = shapeOf(factor), before = shapeOf(spread.getInput());
  before.insert(before.begin(), shape.size() - before.size(), 1);
  int64_t readers = 1;
  for (int64_t axis : dropAxes(axisRange(0, std::ssize(shape)), reduce.getAxes()))
    if (before[axis] == 1)
      readers *= shape.usual()[axis];
  return readers;
}

} // namespace benday::fusion
