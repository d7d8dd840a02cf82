#include "Graph.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"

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

/// A vector of one element, or nothing if no lender helps.
static Blob borrowed(const Size &size, const Blobs &lenders) {
  auto number = [&](const Size &n) { return constantInts(*lenders.front().graph, {n.fixed()}); };
  if (size.isFixed())
    return number(size);
  for (const Blob &lender : lenders)
    for (std::int64_t axis = 0; axis < lender.rank(); ++axis) {
      const Size &own = lender.shape[axis];
      if (own.isFixed())
        continue;
      std::optional<Size> factor = exactQuotient(size - size.constant(), own - own.constant());
      if (!factor || !factor->isFixed())
        continue;
      Blob lent = sizesOf(lender, axis, axis + 1);
      return size == own ? lent : lent * number(*factor) + number(size - own * *factor);
    }
  return {};
}

Blob sizeVector(const Sizes &sizes, const Blobs &lenders) {
  if (sizes.isFixed())
    return constantInts(*lenders.front().graph, sizes.fixed());
  Blobs parts;
  for (const Size &size : sizes)
    if (!parts.emplace_back(borrowed(size, lenders)))
      refuseRunTimeSize(text("the size ", size));
  return concat(parts, 0);
}

Blob reshape(const Blob &x, Sizes shape, Blobs others) {
  bool hasRest = llvm::is_contained(shape, -1);
  auto leftToRunTime = llvm::count_if(shape, [](const Size &size) { return !size.isFixed(); });
  if (shape == x.shape || (hasRest ? leftToRunTime == 0 : leftToRunTime <= 1 && others.empty()))
    return reshape(x, 0, shape);
  others.insert(others.begin(), x);
  Sizes target = shape;
  if (hasRest) {
    std::optional<Size> rest = exactQuotient(countOf(x.shape), -countOf(shape));
    if (!rest)
      refuseRunTimeSize("reshaping");
    *std::ranges::find(shape, -1) = *rest;
  } else if (auto odd =
                 llvm::find_if(target, [&](const Size &size) { return !borrowed(size, others); });
             odd != target.end() && countOf(shape) == countOf(x.shape)) {
    *odd = -1;
  }
  return node("Reshape", {x, sizeVector(target, others)}, shape);
}

Blob withAtLeast(const Blob &x, std::int64_t axis, std::int64_t count) {
  if (count <= 1)
    return x;
  Ints least(x.rank());
  least[x.axis(axis)] = count;
  return node("Reshape", {x, map("Max", {sizesOf(x, 0, x.rank()), constantInts(*x.graph, least)})},
              x.shape);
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

Blob withLetters(const Blob &x, std::int64_t rank) {
  return x.rank() == 3 && rank == 4 ? unsqueeze(x, {1}) : withRank(x, rank);
}

Blob perChannel(const Blob &values, const Blob &x) {
  if (countOf(values.shape) != x.size(0).fixed())
    refuse("it has ", countOf(values.shape), " values for the ", x.size(0), " channels of ",
           toString(x.shape));
  Sizes shape(x.rank(), 1);
  shape.front() = x.size(0);
  return reshape(values, shape);
}

Blob narrow(const Blob &x, std::int64_t axis, const Size &start, const Size &size, Blobs lenders) {
  if (start == 0 && size == x.size(axis))
    return x;
  if (start.most() < 0 || size.most() < 1 || (x.size(axis) - start - size).most() < 0)
    refuse("axis ", axis, " of ", toString(x.shape), " has no elements from ", start, " up to ",
           start + size);
  if (Sizes{start, size, x.size(axis)}.isFixed())
    return slice(x, axis, start.fixed(), (start + size).fixed());
  lenders.insert(lenders.begin(), x);
  Sizes shape = x.shape;
  shape[x.axis(axis)] = size;
  Blob part = node("Slice",
                   {x, sizeVector(start, lenders), sizeVector(start + size, lenders),
                    constantInts(*x.graph, {axis})},
                   shape);
  // Where ONNX's Slice would give fewer elements, this fails the call.
  return node("Reshape", {part, sizeVector(shape, lenders)}, shape);
}

Blob take(const Blob &x, std::int64_t axis, const Ints &indices) {
  return gather(x, axis, constantInts(*x.graph, indices));
}

Blob gather(const Blob &x, std::int64_t axis, const Blob &indices) {
  Sizes shape = x.shape;
  shape.insert(shape.erase(shape.begin() + x.axis(axis)), indices.shape.begin(),
               indices.shape.end());
  return node("Gather", {x, indices}, shape, {{"axis", axis}});
}

Blob countUpTo(const Size &end, const Blobs &lenders, std::int64_t step) {
  auto number = [&](const Size &size) { return squeeze(sizeVector(size, lenders), {0}); };
  return node("Range", {number(0), number(end), number(step)}, ceilDiv(end, step));
}

Blob stack(Blobs parts, std::int64_t axis) {
  for (Blob &part : parts)
    part = unsqueeze(part, {axis});
  return concat(parts, axis);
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
