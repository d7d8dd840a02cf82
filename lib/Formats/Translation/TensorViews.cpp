// The functions of Tensor.h that give the same elements another shape.

#include "Tensor.h"

#include "benday/Support/Error.h"

#include <algorithm>

namespace benday::formats {

Tensor transpose(const Tensor &x, const Ints &permutation) {
  if (x.axes(permutation) != axisRange(0, x.rank()))
    refuse("the permutation leaves out an axis of the shape ", toString(x.shape),
           "; check the shapes of the inputs");
  Tensor result{x.graph, x.stored, x.dtype};
  for (std::int64_t axis : permutation) {
    result.shape.push_back(x.size(axis));
    result.order.push_back(x.order.empty() ? x.axis(axis) : x.order[x.axis(axis)]);
  }
  if (std::ranges::is_sorted(result.order))
    result.order.clear();
  return result;
}

Tensor moveAxis(const Tensor &x, std::int64_t from, std::int64_t to) {
  Ints permutation = axisRange(0, x.rank());
  std::erase(permutation, x.axis(from));
  permutation.insert(permutation.begin() + x.axis(to), x.axis(from));
  return transpose(x, permutation);
}

Tensor reshape(const Tensor &x, std::int64_t kept, Sizes sizes) {
  requireRank(x, kept, x.rank());
  Sizes old = x.shape.drop_front(kept);
  if (old == sizes && !countOf(old).isOpen())
    return x.withMask({});
  // ONNX works out the one size that is not a number.
  Ints target(kept, 0);
  for (const Size &size : sizes)
    target.push_back(size.isFixed() ? size.fixed() : -1);
  if (auto rest = std::ranges::find(sizes, -1); rest != sizes.end())
    *rest = exactQuotient(countOf(old), -countOf(sizes)).value_or(0);
  if (std::ranges::count(target, -1) > 1 ||
      std::any_of(target.begin() + kept, target.end(),
                  [](auto size) { return size < 1 && size != -1; }) ||
      (countOf(sizes) != countOf(old) && !countOf(old).isOpen())) {
    if (!countOf(old).isOpen())
      (countOf(old) * countOf(sizes)).fixed("reshaping");
    refuse("the sizes ", toString(old), " cannot be reshaped to ",
           toString(Sizes(target).drop_front(kept)), "; check the shapes of the inputs");
  }
  sizes.insert(sizes.begin(), x.shape.begin(), x.shape.begin() + kept);
  return node("Reshape", {x, constantInts(*x.graph, target)}, sizes);
}

Tensor unsqueeze(const Tensor &x, const Ints &axes) {
  if (axes.empty())
    return x.withMask({});
  Ints places = Tensor{.shape = Sizes(x.rank() + axes.size(), kOpen)}.axes(axes);
  Sizes shape = x.shape;
  for (std::int64_t axis : places)
    shape.insert(shape.begin() + axis, 1);
  return node("Unsqueeze", {x, constantInts(*x.graph, places)}, shape);
}

Tensor squeeze(const Tensor &x, const Ints &axes) {
  if (axes.empty())
    return x.withMask({});
  Ints order = x.order.empty() ? axisRange(0, x.rank()) : x.order;
  Ints dropped;
  for (std::int64_t axis : x.axes(axes))
    dropped.push_back(order[axis]);
  Tensor result =
      node("Squeeze", {{x.graph, x.stored, x.dtype}, constantInts(*x.graph, dropped)}, {});
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(dropped, order[axis]))
      continue;
    result.shape.push_back(x.shape[axis]);
    result.order.push_back(order[axis] - std::ranges::count_if(dropped, [&](auto gone) {
                             return gone < order[axis];
                           }));
  }
  if (std::ranges::is_sorted(result.order))
    result.order.clear();
  return result;
}

Tensor alongAxes(const Tensor &x, const Ints &axes, std::int64_t rank) {
  Ints added;
  for (std::int64_t axis = 0; !axes.empty() && axis < rank - axes.front(); ++axis)
    if (std::ranges::count(axes, axes.front() + axis) == 0)
      added.push_back(axis);
  return unsqueeze(x, added);
}

Tensor pick(const Tensor &x, std::int64_t axis, std::int64_t index) {
  if (Size size = x.size(axis); size.isFixed() && (index < -size.fixed() || index >= size.fixed()))
    refuse("the index ", index, " lies outside an axis of ", size,
           "; check the shapes of the inputs");
  Sizes shape = x.shape;
  shape.erase(shape.begin() + x.axis(axis));
  return node("Gather", {x, constant(*x.graph, Array::copyOf(DType::Int64, {}, &index))}, shape,
              {{"axis", axis}});
}

Tensor sizesOf(const Tensor &x, std::int64_t begin, std::int64_t end) {
  Tensor sizes = node("Shape", {x}, {end - begin}, {{"start", begin}, {"end", end}});
  sizes.dtype = DType::Int64;
  return sizes;
}

Tensor fullLike(const Tensor &x, double value, DType dtype) {
  return node("Expand", {scalar(*x.graph, value, dtype), sizesOf(x, 0, x.rank())}, x.shape);
}

} // namespace benday::formats
