// Formulas on Tensor.h that both the importer and the gradient rules need.
#pragma once

#include "benday/Dialect/Tensor.h"

namespace benday {

Tensor isNaN(Tensor x);
/// -1, 0 or 1, and NaN for NaN.
Tensor sign(Tensor x);

/// `x` with its last two axes exchanged.
Tensor transposeMatrices(Tensor x);
/// As `reduce`, but `axes` stay, with size 1.
Tensor reduceKeepingAxes(Combiner combiner, Tensor x, IntsRef axes);
/// Pads or crops the last axes. Unlike `pad`, it makes no op where there is nothing to add.
Tensor padLastAxes(Tensor x, const Operand &value, const Sizes &low, const Sizes &high);

/// The adjoint of `conv` with the same weights and geometry. `low` and `high` crop the result,
/// or extend it with zeros where they are negative.
Tensor transposedConv(Tensor x, Tensor weights, const ConvGeometry &geometry);
/// The adjoint of `window`: adds each element of `windows` to its place in a tensor of `shape`.
Tensor overlapAdd(Tensor windows, const Sizes &shape, IntsRef strides, IntsRef dilations);

/// The element of `scores` that each label names along `axis`, or 0 where it names none.
Tensor scoreOfLabel(Tensor scores, Tensor labels, int64_t axis);
/// Makes the call fail unless each label is below `classes` and not negative, or is `excused`.
void checkLabels(Tensor labels, const Size &classes, Tensor excused = {});

} // namespace benday
