#include "benday/Dialect/Composites.h"

#include "benday/Support/Error.h"

namespace benday {

Tensor isNaN(Tensor x) { return ~equal(x, x); }

Tensor sign(Tensor x) {
  // What is left is 0 or NaN. Rounding keeps both, and has no gradient.
  return select(x > 0, 1, select(x < 0, -1, x.isFloat() ? floor(x) : x));
}

Tensor transposeMatrices(Tensor x) { return moveAxis(x, -1, -2); }

Tensor reduceKeepingAxes(Combiner combiner, Tensor x, IntsRef axes) {
  return unsqueeze(reduce(combiner, x, axes), axes);
}

Tensor padLastAxes(Tensor x, const Operand &value, const Sizes &low, const Sizes &high) {
  Sizes none(x.rank() - low.size(), 0), before = join({none, low}), after = join({none, high});
  if (llvm::any_of(join({low, high}), [](const Size &count) { return count.most() > 0; }))
    return pad(x, value, before, after);
  return crop(x, before, after);
}

// With a stride of s, result element q * s + p only meets the weights k * s + p. So each of the s
// phases is a plain convolution, and no work is spent on zeros between the input's elements.
Tensor transposedConv(Tensor x, Tensor weights, const ConvGeometry &geometry) {
  int64_t rank = x.rank() - 2;
  int64_t groups = geometry.groups;
  if (rank < 1 || weights.rank() != x.rank() || groups < 1 || x.size(1) != weights.size(0) ||
      !exactQuotient(x.size(1), groups))
    refuse("the shapes ", toString(x.shape()), " and ", toString(weights.shape()),
           " do not form a transposed convolution in ", groups, " group(s)");
  Size inputs = floorDiv(weights.size(0), groups), outputs = weights.size(1);

  ConvGeometry plain{Ints(rank, 1), {}, {}, {}, groups};
  Ints gaps{0, 0}, fill{0, 0}, taps, tapsAndPhases, cropLow, cropHigh;
  for (auto [size, stride, dilation, low, high] :
       llvm::zip(weights.shape().drop_front(2).fixed("a window"), geometry.strides,
                 geometry.dilations, geometry.low, geometry.high)) {
    plain.dilations.push_back(stride == 1 ? dilation : 1);
    gaps.push_back(stride == 1 ? 0 : dilation - 1);
    int64_t span = size + (size - 1) * gaps.back();
    taps.push_back(llvm::divideCeilSigned(span, stride));
    fill.push_back(taps.back() * stride - span);
    tapsAndPhases.append({taps.back(), stride});

    // What would be cropped is better not computed.
    int64_t border = (taps.back() - 1) * plain.dilations.back();
    int64_t skippedLow = std::clamp<int64_t>(low / stride, 0, border);
    int64_t skippedHigh = std::clamp<int64_t>((high + fill.back()) / stride, 0, border);
    plain.low.push_back(border - skippedLow);
    plain.high.push_back(border - skippedHigh);
    cropLow.push_back(skippedLow * stride - low);
    cropHigh.push_back(skippedHigh * stride - high - fill.back());
  }

  if (llvm::any_of(join({gaps, fill}), [](int64_t count) { return count > 0; }))
    weights = pad(weights, 0, Ints(x.rank(), 0), fill, gaps);
  weights = reshape(weights, join({{groups, inputs, outputs}, tapsAndPhases}));
  Ints tapAxes, phaseAxes, interleaved{0, 1};
  for (int64_t axis : llvm::seq(rank)) {
    tapAxes.push_back(3 + 2 * axis);
    phaseAxes.push_back(4 + 2 * axis);
    interleaved.append({2 + rank + axis, 2 + axis});
  }
  weights = transpose(reverse(weights, tapAxes), join({{0, 2}, phaseAxes, {1}, tapAxes}));
  int64_t phases = elementCount(geometry.strides);
  Tensor y = conv(x, reshape(weights, join({{groups * outputs * phases, inputs}, taps})), plain);

  if (phases > 1) {
    Sizes outer{x.size(0), groups * outputs}, shape = outer;
    for (auto [size, stride] : llvm::zip(y.shape().drop_front(2), geometry.strides))
      shape.push_back(product({size, stride}));
    y = reshape(y, join({outer, geometry.strides, y.shape().drop_front(2)}));
    y = reshape(transpose(y, interleaved), shape);
  }
  return padLastAxes(y, 0, cropLow, cropHigh);
}

/// `overlapAdd` for windows [..., places, taps], which become [..., whole].
static Tensor overlapAddLastAxis(Tensor windows, const Size &whole, int64_t stride,
                                 int64_t dilation) {
  if (windows.size(-1) == 1 && stride == 1)
    return squeeze(windows, -1);
  // Cut into pieces as long as the stride, the n-th pieces of all windows do not overlap.
  int64_t reach = (windows.size(-1).fixed() - 1) * dilation + 1;
  int64_t pieces = llvm::divideCeilSigned(reach, stride);
  Ints none(windows.rank() - 1, 0);
  if (pieces * stride != windows.size(-1))
    windows = pad(windows, 0, join({none, 0}), join({none, pieces * stride - reach}),
                  join({none, dilation - 1}));
  Tensor total;
  for (int64_t n : llvm::seq(pieces)) {
    Tensor shifted =
        padLastAxes(narrow(windows, -1, n * stride, stride), 0, {n, 0}, {pieces - 1 - n, 0});
    total = total ? total + shifted : shifted;
  }
  Size covered = total.size(-2) * stride;
  return padLastAxes(reshape(total, join({total.shape().drop_back(2), covered})), 0, 0,
                     whole - covered);
}

Tensor overlapAdd(Tensor windows, const Sizes &shape, IntsRef strides, IntsRef dilations) {
  int64_t first = std::ssize(shape) - std::ssize(strides);
  for (int64_t index = std::ssize(strides) - 1; index >= 0; --index) {
    int64_t axis = first + index;
    Tensor merged = overlapAddLastAxis(moveAxis(windows, axis, -2), shape[axis], strides[index],
                                       dilations[index]);
    windows = moveAxis(merged, -1, axis);
  }
  return windows;
}

Tensor scoreOfLabel(Tensor scores, Tensor labels, int64_t axis) {
  axis = normalizeAxis(axis, scores.rank());
  labels = conform(labels, dropAxes(scores.shape(), axis));
  if (labels.isFloat() || labels.shape() != dropAxes(scores.shape(), axis))
    refuse("scores of shape ", toString(scores.shape()), " need integer labels of shape ",
           toString(dropAxes(scores.shape(), axis)), ", not ", infoOf(labels.dtype()).name, " ",
           toString(labels.shape()));
  // Comparing vectorises and fuses, and so does its gradient; a gather's would be a scatter.
  Tensor isLabel = equal(indexAlong(scores, axis), unsqueeze(cast(labels, DType::Int64), axis));
  return sum(select(isLabel, scores, 0), axis);
}

void checkLabels(Tensor labels, const Size &classes, Tensor excused) {
  Tensor isValid = cast(cast(labels, DType::Int64), DType::UInt64) < classes;
  check(excused ? isValid | excused : isValid,
        text("a label is out of range for ", classes, " classes"));
}

} // namespace benday
