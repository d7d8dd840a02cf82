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

// Each of these works on numbers and on sizes. Where both would do, numbers stay numbers.

template <typename List>
using ListLike = std::conditional_t<std::same_as<List, Sizes>, Sizes, Ints>;

template <typename List>
ListLike<List> permute(const List &values, IntsRef perm) {
  ListLike<List> result;
  for (int64_t axis : perm)
    result.push_back(values[axis]);
  return result;
}
/// `values` less the entries at `axes`.
template <typename List>
ListLike<List> dropAxes(const List &values, IntsRef axes) {
  Ints kept = axisRange(0, std::ssize(values));
  llvm::erase_if(kept, [&](int64_t axis) { return llvm::is_contained(axes, axis); });
  return permute(values, kept);
}
/// `values`, with `value` as the entries at `axes`.
template <typename List>
ListLike<List> setAxes(const List &values, IntsRef axes,
                       const typename ListLike<List>::value_type &value) {
  ListLike<List> result(values);
  for (int64_t axis : axes)
    result[axis] = value;
  return result;
}
/// The entries of `parts`, one after another.
Ints join(ArrayRef<IntsRef> parts);
template <typename = void>
Sizes join(ArrayRef<Sizes> parts) {
  Sizes all;
  for (const Sizes &part : parts)
    llvm::append_range(all, part);
  return all;
}

/// The count of elements.
Size product(const Sizes &sizes);
/// Of two sizes that are to be equal, the one with the simpler formula.
const Size &simplerOf(const Size &a, const Size &b);

/// NumPy's common shape of two operands. A size that is left to run time is not taken to be 1, so
/// it must equal the other, which `broadcast` sees to.
Sizes jointShape(const Sizes &a, const Sizes &b);

void checkBitcast(DType from, DType to);
void checkReshape(const Sizes &from, const Sizes &to);
void checkBroadcast(const Sizes &from, const Sizes &to);
void checkSlice(const Sizes &from, const Sizes &starts, IntsRef steps, const Sizes &to);
void checkGather(const Sizes &data, const Sizes &indices, int64_t axis);
Sizes transposeShape(const Sizes &input, IntsRef perm);
Sizes subsampleShape(const Sizes &input, IntsRef strides);
Sizes windowShape(const Sizes &input, IntsRef sizes, IntsRef strides, IntsRef dilations);
Sizes padShape(const Sizes &input, const Sizes &low, const Sizes &high, IntsRef between);
Sizes concatShape(ArrayRef<Sizes> inputs, int64_t axis);
Sizes matMulShape(const Sizes &lhs, const Sizes &rhs);

/// How a convolution's window moves over the spatial axes.
struct ConvGeometry {
  Ints strides, dilations, low, high;
  int64_t groups = 1;

  static ConvGeometry of(ConvOp op);
};

Sizes convShape(const Sizes &input, const Sizes &weights, const ConvGeometry &geometry);

} // namespace benday
