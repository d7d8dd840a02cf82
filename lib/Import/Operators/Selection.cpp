// Operators that keep some of their input, so that the data decides the shape of the result.
// Each computes a result of the largest size and a count, and then cuts the result short.

#include "Operators.h"

namespace benday::importing {

Tensor flattened(Tensor x) { return reshape(x, product(x.shape())); }

/// The narrower type, if it can count the elements of a vector.
static DType placeType(Tensor x) {
  return x.size(0).most() < INT32_MAX ? DType::Int32 : DType::Int64;
}

Tensor positionsOfSet(Tensor flags, const Size &most) {
  Tensor zeros = full(flags.builder(), DType::Int64, most + 1, 0);
  Tensor targets = select(flags, runningCount(flags) - 1, most);
  return narrow(scatter(Combiner::Last, zeros, targets, iota(flags.builder(), flags.size(0)), 0), 0,
                0, most);
}

static Tensor countSet(Tensor flags) {
  return cast(sum(cast(flags, placeType(flags)), 0), DType::Int64);
}

Tensor selectPositions(Node &n, Tensor flags, Tensors kept) {
  kept.push_back(positionsOfSet(flags, flags.size(0)));
  return narrow(kept.back(), 0, 0, n.sizeFromData(countSet(flags), flags.size(0), kept));
}

Tensors unravel(Tensor positions, const Sizes &shape) {
  Tensors indices;
  for (auto [axis, size] : llvm::enumerate(shape))
    indices.push_back(positions / product(shape.drop_front(axis + 1)) % size);
  return indices;
}

static Tensor nonZero(Node &n) {
  Tensor x = n.input(0);
  Tensor positions = selectPositions(n, flattened(cast(x, DType::Bool)));
  if (x.rank() == 0)
    return full(n.builder(), DType::Int64, {0, positions.size(0)}, 0);
  return stack(unravel(positions, x.shape()), 0);
}

static Tensor compress(Node &n) {
  Tensor x = n.has("axis") ? n.input(0) : flattened(n.input(0));
  int64_t axis = n.attr("axis", 0);
  Size size = x.size(axis);
  requireRank(n.input(1), 1, 1);
  std::string tooLong = text("the condition is longer than the ", size, " elements of the axis");
  if (!n.isConstant(n.input(1))) {
    Tensor flags = cast(n.input(1), DType::Bool);
    check(~flags | (indexAlong(flags, 0) < size), tooLong);
    return take(x, selectPositions(n, flags), axis);
  }
  Ints kept;
  for (auto [index, isKept] : llvm::enumerate(n.constantInts(1)))
    if (isKept)
      kept.push_back(static_cast<int64_t>(index));
  if (!kept.empty() && kept.back() >= size.most())
    refuse(tooLong);
  return takeKnown(n, x, kept, axis);
}

/// The order of the rows of a matrix, by one stable sort for each column from the last.
static Tensor lexicalOrder(Tensor rows) {
  Size count = rows.size(0);
  return scan(iota(rows.builder(), count), transposeMatrices(rows), /*reverse=*/true,
              [&](auto order, auto column) {
                Tensor keys = take(column[0], order[0], 0);
                return Tensors{take(order[0], indicesOfBest(Combiner::Min, keys, 0, count), 0)};
              })[0];
}

static Tensors uniqueSlices(Node &n) {
  Tensor x = n.has("axis") ? n.input(0) : flattened(n.input(0));
  int64_t axis = normalizeAxis(n.attr("axis", 0), x.rank());
  Size size = x.size(axis);
  Tensor rows = reshape(moveAxis(sortKeys(x), axis, 0), {size, product(dropAxes(x.shape(), axis))});
  Tensor order = lexicalOrder(rows), place = iota(n.builder(), size);
  Tensor differs = ~equal(take(rows, order, 0), take(rows, take(order, max(place - 1, 0), 0), 0));
  Tensor startsGroup = reduce(Combiner::Max, differs, 1) | equal(place, 0);
  auto unsorted = [&](Tensor values) {
    return scatter(Combiner::Last, fullLike(values, 0), order, values, 0);
  };

  Tensor firsts = take(order, positionsOfSet(startsGroup, startsGroup.size(0)), 0);
  Tensor groups = unsorted(runningCount(startsGroup) - 1);
  if (!n.attr("sorted", 1)) {
    Tensor isFirst = unsorted(startsGroup);
    groups = take(runningCount(isFirst) - 1, take(firsts, groups, 0), 0);
    firsts = positionsOfSet(isFirst, isFirst.size(0));
  }
  Tensor counts = scatter(Combiner::Sum, fullLike(place, 0), groups, fullLike(place, 1), 0);
  Size count = n.sizeFromData(countSet(startsGroup), size, {firsts, groups, counts});
  firsts = narrow(firsts, 0, 0, count);
  return {take(x, firsts, axis), firsts, groups, narrow(counts, 0, 0, count)};
}

void addSelectionOperators(OperatorTable &ops) {
  ops.add("NonZero", 9, nonZero);
  ops.add("Compress", 9, compress);
  ops.add("Unique", 11, uniqueSlices);
  ops.markAsNarrow({"NonZero", "Compress", "Unique"});
}

} // namespace benday::importing
