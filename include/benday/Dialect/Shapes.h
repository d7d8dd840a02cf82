// The result shape of each op. The builders and the verifiers share these, and they refuse
// operands that do not fit in words meant for the author of a model.
#pragma once

#include "benday/Dialect/Ops.h"

namespace benday {

/// An axis that may count from the end, as an index. Refuses one out of range.
int64_t normalizeAxis(int64_t axis, int64_t rank);
/// The same for a set of axes, sorted. Refuses a repeated one.
Ints normalizeAxes(IntsRef axes, int64_t rank);

/// `first`, `first + 1` and so on, up to but without `end`.
Ints axisRange(int64_t first, int64_t end);
Ints permute(IntsRef values, IntsRef perm);
/// `values` less the entries at `axes`.
Ints dropAxes(IntsRef values, IntsRef axes);
/// `values`, with `value` as the entries at `axes`.
Ints setAxes(IntsRef values, IntsRef axes, int64_t value);
/// The product of sizes, which may be `kExtent` only if the others are all 1.
int64_t product(IntsRef sizes);

/// Refuses `what` with `NeedsFixedExtent` if `size` is the run-time extent.
void requireFixed(int64_t size, llvm::StringRef what);

/// NumPy's common shape of two operands.
Ints jointShape(IntsRef a, IntsRef b);

void checkBitcast(DType from, DType to);
void checkReshape(IntsRef from, IntsRef to);
void checkBroadcast(IntsRef from, IntsRef to);
void checkSlice(IntsRef from, IntsRef starts, IntsRef steps, IntsRef to);
void checkGather(IntsRef data, IntsRef indices, int64_t axis);
Ints transposeShape(IntsRef input, IntsRef perm);
Ints subsampleShape(IntsRef input, IntsRef strides);
Ints windowShape(IntsRef input, IntsRef sizes, IntsRef strides, IntsRef dilations);
Ints padShape(IntsRef input, IntsRef low, IntsRef high, IntsRef between);
Ints concatShape(ArrayRef<IntsRef> inputs, int64_t axis);
Ints matMulShape(IntsRef lhs, IntsRef rhs);

/// How a convolution's window moves over the spatial axes.
struct ConvGeometry {
  Ints strides, dilations, low, high;
  int64_t groups = 1;

  static ConvGeometry of(ConvOp op);
};

Ints convShape(IntsRef input, IntsRef weights, const ConvGeometry &geometry);

} // namespace benday
