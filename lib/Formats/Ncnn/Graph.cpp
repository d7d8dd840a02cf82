#include "Graph.h"

#include "../GraphWriter.h"
#include "benday/Support/Error.h"

#include <numeric>

namespace benday::formats::ncnn {

std::int64_t Blob::axis(std::int64_t index) const {
  if (index < -rank() || index >= rank())
    refuse("a blob of the shape ", toString(shape), " has no axis ", index);
  return index < 0 ? index + rank() : index;
}

std::int64_t Blob::namedSize(char letter) const {
  std::size_t position = axisLetters(rank()).find(letter);
  return position == std::string_view::npos ? 1 : shape[position];
}

std::string_view axisLetters(std::int64_t rank) {
  if (rank < 1 || rank > 4)
    refuse("a blob would have ", rank, " axes, but ncnn's have 1 to 4, with none for a batch");
  return std::array{"w", "hw", "chw", "cdhw"}[rank - 1];
}

std::int64_t fixed(std::int64_t size) {
  if (size == kExtent)
    throw NeedsFixedExtent("it depends on the size that is left to run time");
  return size;
}

std::int64_t listable(std::int64_t size) {
  constexpr std::int64_t limit = 1 << 22;
  if (fixed(size) > limit)
    refuse("an axis would have ", size, " elements, and this layer supports ", limit);
  return size;
}

std::int64_t countOf(const Shape &shape) {
  Shape sizes = shape;
  std::erase(sizes, 1);
  if (sizes.size() == 1)
    return sizes.front();
  std::ranges::transform(sizes, sizes.begin(), fixed);
  return elementCount(sizes);
}

Shape jointShape(Shape a, Shape b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Shape joint = a;
  auto size = joint.end() - std::ssize(b);
  for (std::int64_t other : b) {
    if (*size == 1)
      *size = other;
    else if (other != 1 && other != *size && fixed(other) != fixed(*size))
      refuse("the shapes ", toString(a), " and ", toString(b), " do not broadcast");
    ++size;
  }
  return joint;
}

void requireShape(const Blob &x, const Shape &shape, std::string_view what) {
  if (x.shape == shape)
    return;
  if (x.shape.size() == shape.size())
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      if (x.shape[axis] != shape[axis])
        fixed(std::min(x.shape[axis], shape[axis]));
  refuse(what, " has the shape ", toString(x.shape), " but should have ", toString(shape));
}

Blob Graph::weight(const std::string &role) const {
  auto found = weights.find(role);
  return found == weights.end() ? Blob() : found->second;
}

Blob Graph::ints(const Ints &values) { return {writer.ints(values), {std::ssize(values)}}; }

Blob Graph::floats(const std::vector<float> &values) {
  Shape shape{std::ssize(values)};
  return {writer.constant(Array::copyOf(DType::Float32, shape, values.data())), shape};
}

Blobs Graph::nodes(std::string_view type, const Operands &operands,
                   const std::vector<Shape> &shapes, const Attributes &attributes) {
  std::vector<std::string> inputs;
  for (const auto &operand : operands) {
    const Blob *blob = std::get_if<Blob>(&operand);
    inputs.push_back(blob ? blob->name : writer.scalar(std::get<float>(operand)));
  }
  while (inputs.back().empty())
    inputs.pop_back();
  Blobs results;
  for (std::string &name :
       writer.nodeWithOutputs(static_cast<int>(shapes.size()), type, inputs, attributes)) {
    const Shape &shape = shapes[results.size()];
    // ncnn counts in an int. So do we, and then no sum or product of two sizes overflows.
    Shape sizes = shape;
    std::erase(sizes, kExtent);
    if (std::ranges::any_of(sizes, [](std::int64_t size) { return size < 1; }) ||
        elementCount(sizes) > INT32_MAX)
      refuse("a blob would have the shape ", toString(shape), ", which is empty or too large");
    results.push_back({std::move(name), shape});
  }
  return results;
}

Blob Graph::node(std::string_view type, const Operands &operands, Shape shape,
                 const Attributes &attributes) {
  return nodes(type, operands, {std::move(shape)}, attributes).front();
}

Blob Graph::apply(std::string_view type, const Operands &operands, const Attributes &attributes) {
  Shape shape;
  for (const auto &operand : operands)
    if (const Blob *blob = std::get_if<Blob>(&operand))
      shape = jointShape(shape, blob->shape);
  return node(type, operands, shape, attributes);
}

Blob Graph::reshape(const Blob &x, const Shape &shape) {
  if (shape == x.shape)
    return x;
  Shape from = x.shape, to = shape;
  std::size_t extents = std::erase(to, kExtent);
  if (std::erase(from, kExtent) != extents || extents > 1)
    fixed(kExtent);
  if (elementCount(from) != elementCount(to))
    refuse("a blob of the shape ", toString(x.shape), " cannot take the shape ", toString(shape));
  Ints sizes = shape;
  std::ranges::replace(sizes, kExtent, -1);
  return node("Reshape", {x, ints(sizes)}, shape);
}

Blob Graph::withRank(const Blob &x, std::int64_t rank) {
  Shape shape = x.shape;
  while (std::ssize(shape) > rank) {
    if (fixed(shape.front()) != 1)
      refuse("its input has the shape ", toString(x.shape), " but should have ", rank, " axes");
    shape.erase(shape.begin());
  }
  shape.insert(shape.begin(), rank - std::ssize(shape), 1);
  return reshape(x, shape);
}

Blob Graph::perChannel(const Blob &values, const Blob &x) {
  if (countOf(values.shape) != fixed(x.size(0)))
    refuse("it has ", countOf(values.shape), " values for the ", x.size(0), " channels of ",
           toString(x.shape));
  Shape shape(x.rank(), 1);
  shape.front() = x.size(0);
  return reshape(values, shape);
}

Blob Graph::transpose(const Blob &x, const Ints &order) {
  if (std::ranges::is_sorted(order))
    return x;
  Shape shape;
  for (std::int64_t axis : order)
    shape.push_back(x.size(axis));
  return node("Transpose", {x}, shape, {{"perm", order}});
}

Blob Graph::swapLastAxes(const Blob &x) {
  Ints order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x.axis(-1)], order[x.axis(-2)]);
  return transpose(x, order);
}

Blob Graph::slice(const Blob &x, std::int64_t axis, std::int64_t start, std::int64_t size) {
  if (start == 0 && size == x.size(axis))
    return x;
  if (start < 0 || size < 1 || start + size > fixed(x.size(axis)))
    refuse("axis ", axis, " of ", toString(x.shape), " has no elements from ", start, " up to ",
           start + size);
  Shape shape = x.shape;
  shape[x.axis(axis)] = size;
  return node("Slice", {x, ints({start}), ints({start + size}), ints({axis})}, shape);
}

Blob Graph::take(const Blob &x, std::int64_t axis, const Ints &indices) {
  Shape shape = x.shape;
  shape[x.axis(axis)] = std::ssize(indices);
  return node("Gather", {x, ints(indices)}, shape, {{"axis", axis}});
}

Blob Graph::concat(const Blobs &parts, std::int64_t axis) {
  Shape shape = parts.front().shape;
  axis = parts.front().axis(axis);
  std::int64_t total = 0;
  for (const Blob &part : parts) {
    shape[axis] = fixed(part.size(axis));
    requireShape(part, shape, "an input");
    total += shape[axis];
  }
  shape[axis] = total;
  return node("Concat", {parts.begin(), parts.end()}, shape, {{"axis", axis}});
}

Blob Graph::pad(const Blob &x, Ints low, Ints high, float value, const std::string &mode) {
  low.insert(low.begin(), x.shape.size() - low.size(), 0);
  high.insert(high.begin(), x.shape.size() - high.size(), 0);
  Shape shape = x.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    if (low[axis] + high[axis] > 0)
      shape[axis] = fixed(shape[axis]) + low[axis] + high[axis];
  if (shape == x.shape)
    return x;
  low.insert(low.end(), high.begin(), high.end());
  return node("Pad", {x, ints(low), value}, shape, {{"mode", mode}});
}

Blob Graph::reduce(std::string_view type, const Blob &x, const Ints &axes, bool keepsAxes) {
  std::set<std::int64_t> reduced;
  for (std::int64_t axis : axes)
    reduced.insert(x.axis(axis));
  Shape shape;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis)
    if (keepsAxes || !reduced.contains(axis))
      shape.push_back(reduced.contains(axis) ? 1 : x.size(axis));
  Blob y = node(type, {x, ints({reduced.begin(), reduced.end()})}, shape,
                {{"keepdims", std::int64_t{keepsAxes}}});
  return shape.empty() ? reshape(y, {1}) : y;
}

} // namespace benday::formats::ncnn
