#include "Graph.h"

#include "benday/Support/Error.h"

namespace benday::formats::ncnn {

std::string_view axisLetters(std::int64_t rank) {
  if (rank < 1 || rank > 4)
    refuse("a blob would have ", rank, " axes, but ncnn's have 1 to 4, with none for a batch");
  return std::array{"w", "hw", "chw", "cdhw"}[rank - 1];
}

Size namedSize(const Blob &x, char letter) {
  std::size_t position = axisLetters(x.rank()).find(letter);
  return position == std::string_view::npos ? 1 : x.shape[position];
}

std::int64_t listable(const Size &size) {
  constexpr std::int64_t limit = 1 << 22;
  if (size.fixed() > limit)
    refuse("an axis would have ", size, " elements, and this layer supports ", limit);
  return size.fixed();
}

void requireShape(const Blob &x, const Sizes &shape, std::string_view what) {
  if (x.shape == shape)
    return;
  if (x.shape.size() == shape.size())
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      (x.shape[axis] - shape[axis]).fixed();
  refuse(what, " has the shape ", toString(x.shape), " but should have ", toString(shape));
}

Blob withRank(const Blob &x, std::int64_t rank) {
  Sizes shape = x.shape;
  while (std::ssize(shape) > rank) {
    if (shape.front().fixed() != 1)
      refuse("its input has the shape ", toString(x.shape), " but should have ", rank, " axes");
    shape.erase(shape.begin());
  }
  shape.insert(shape.begin(), rank - std::ssize(shape), 1);
  return reshape(x, shape);
}

Blob perChannel(const Blob &values, const Blob &x) {
  if (countOf(values.shape) != x.size(0).fixed())
    refuse("it has ", countOf(values.shape), " values for the ", x.size(0), " channels of ",
           toString(x.shape));
  Sizes shape(x.rank(), 1);
  shape.front() = x.size(0);
  return reshape(values, shape);
}

Blob narrow(const Blob &x, std::int64_t axis, std::int64_t start, std::int64_t size) {
  if (start == 0 && size == x.size(axis))
    return x;
  if (start < 0 || size < 1 || start + size > x.size(axis).fixed())
    refuse("axis ", axis, " of ", toString(x.shape), " has no elements from ", start, " up to ",
           start + size);
  return slice(x, axis, start, start + size);
}

Blob take(const Blob &x, std::int64_t axis, const Ints &indices) {
  Sizes shape = x.shape;
  shape[x.axis(axis)] = std::ssize(indices);
  return node("Gather", {x, constantInts(*x.graph, indices)}, shape, {{"axis", axis}});
}

Blob padLastAxes(const Blob &x, const Ints &low, const Ints &high, float value,
                 const std::string &mode) {
  Ints margins;
  for (std::size_t axis = 0; axis < low.size(); ++axis)
    margins.insert(margins.end(), {low[axis], high[axis]});
  if (std::ranges::count(margins, 0) == std::ssize(margins))
    return x;
  return pad(x, axisRange(x.rank() - std::ssize(low), x.rank()), margins, value, mode);
}

Blob Graph::weight(const std::string &role) const {
  auto found = weights.find(role);
  Blob record = found == weights.end() ? Blob() : found->second;
  record.graph = found == weights.end() ? nullptr : &writer;
  return record;
}

} // namespace benday::formats::ncnn
