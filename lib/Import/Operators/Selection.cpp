// Operators that keep some of their input, so that the data decides the shape of the result.
// Each computes a result of the largest size and a count, and then cuts the result short.

#include "Operators.h"

namespace benday::importing {

static Tensor flattened(Tensor x) { return reshape(x, product(x.shape())); }

/// The positions of the set elements of a bool vector, followed by zeros up to its length.
static Tensor positionsOfSet(Tensor flags) {
  Size size = flags.size(0);
  Tensor zeros = full(flags.builder(), DType::Int64, size + 1, 0);
  Tensor targets = select(flags, runningCount(flags) - 1, size);
  return narrow(scatter(Combiner::Last, zeros, targets, iota(flags.builder(), size), 0), 0, 0,
                size);
}

static Tensor countSet(Tensor flags) { return sum(cast(flags, DType::Int64), 0); }

/// Just the positions of the set elements. `kept` is as for `Node::valueFromData`.
static Tensor selectPositions(Node &n, Tensor flags, Tensors kept = {}) {
  kept.push_back(positionsOfSet(flags));
  return narrow(kept.back(), 0, 0, n.sizeFromData(countSet(flags), flags.size(0), kept));
}

/// For each axis of `shape`, the index along it of each of the row-major `positions`.
static Tensors unravel(Tensor positions, const Sizes &shape) {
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

  Tensor firsts = take(order, positionsOfSet(startsGroup), 0);
  Tensor groups = unsorted(runningCount(startsGroup) - 1);
  if (!n.attr("sorted", 1)) {
    Tensor isFirst = unsorted(startsGroup);
    groups = take(runningCount(isFirst) - 1, take(firsts, groups, 0), 0);
    firsts = positionsOfSet(isFirst);
  }
  Tensor counts = scatter(Combiner::Sum, fullLike(place, 0), groups, fullLike(place, 1), 0);
  Size count = n.sizeFromData(countSet(startsGroup), size, {firsts, groups, counts});
  firsts = narrow(firsts, 0, 0, count);
  return {take(x, firsts, axis), firsts, groups, narrow(counts, 0, 0, count)};
}

/// For boxes [batch, count, 4], their two lower and two upper bounds, each [batch, 1, count].
static Tensors boundsOfBoxes(Tensor boxes, bool areCentred) {
  auto column = [&](int64_t index) { return unsqueeze(pick(boxes, 2, index), 1); };
  Tensor a = column(0), b = column(1), c = column(2), d = column(3);
  if (areCentred)
    return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  return {min(a, c), min(b, d), max(a, c), max(b, d)};
}

/// Whether the intersection over union of each box with the one that `chosen` names is too large.
static Tensor overlapsChosen(ArrayRef<Tensor> bounds, Tensor chosen, const Operand &threshold) {
  Tensors own = llvm::map_to_vector(bounds, [&](Tensor all) { return gather(all, chosen, 2); });
  auto area = [](ArrayRef<Tensor> box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  auto shared = [&](int axis) {
    return relu(min(bounds[axis + 2], own[axis + 2]) - max(bounds[axis], own[axis]));
  };
  Tensor common = shared(0) * shared(1);
  return (common > 0) & (common / (area(bounds) + area(own) - common) > threshold);
}

/// Takes the best box that is left, for all classes at once, and drops those that overlap it.
static Tensor nonMaxSuppression(Node &n) {
  Tensor scores = n.input(1);
  requireRank(scores, 3, 3);
  Tensor boxes = withShape(n.input(0), {scores.size(0), scores.size(2), 4}, "the input \"boxes\"");
  bool areCentred = n.attr("center_point_box", 0);
  auto scalar = [&](int64_t index) { return reshape(n.input(index), {}); };
  if (!n.hasInput(2) || product(scores.shape()) == 0)
    return full(n.builder(), DType::Int64, {0, 3}, 0);

  // Of a detector's boxes, only a few have a score that passes in some class.
  Tensor candidates = iota(n.builder(), scores.size(2));
  if (n.hasInput(4)) {
    candidates = selectPositions(n, reduce(Combiner::Max, scores > scalar(4), {0, 1}));
    if (candidates.size(0) == 0)
      return full(n.builder(), DType::Int64, {0, 3}, 0);
    boxes = take(boxes, candidates, 1);
    scores = take(scores, candidates, 2);
  }
  Tensors bounds = boundsOfBoxes(boxes, areCentred);
  Tensor keys = sortKeys(scores);
  Tensor gone = identity(n.builder(), keys.dtype(), Combiner::Max);
  if (n.hasInput(4))
    keys = select(scores > scalar(4), keys, gone);
  Size most = scores.size(2);
  if (n.isConstant(n.input(2)))
    most = smaller(most, std::clamp<int64_t>(n.constantInt(2), 1, INT32_MAX));
  auto pickBest = [&](ArrayRef<Tensor> left, ArrayRef<Tensor> turn) {
    Tensor best = indexOfExtreme(Combiner::Max, left[0], 2);
    Tensor isTaken = (gather(left[0], best, 2) > gone) & (turn[0] < scalar(2));
    Tensor isDropped = overlapsChosen(bounds, best, n.hasInput(3) ? Operand(scalar(3)) : 0);
    return Tensors{select(isDropped | equal(indexAlong(keys, 2), best), gone, left[0]),
                   squeeze(select(isTaken, best, -1), 2)};
  };
  // Exporters allow as many picks as there are boxes, so rounds are skipped once none is left.
  int64_t perRound = std::clamp<int64_t>(most.most(), 1, 16);
  Size rounds = ceilDiv(most, perRound);
  Tensor turns = reshape(iota(n.builder(), rounds * perRound), {rounds, perRound});
  Tensor none = full(n.builder(), DType::Int64, {perRound, scores.size(0), scores.size(1)}, -1);
  Tensor picks = scan(keys, turns, false, [&](ArrayRef<Tensor> left, ArrayRef<Tensor> round) {
    return ifElse(
        (reduce(Combiner::Max, left[0], {0, 1, 2}) > gone) & (pick(round[0], 0, 0) < scalar(2)),
        [&] { return scan(left, round, false, pickBest); }, [&] { return Tensors{left[0], none}; });
  })[1];

  picks = flattened(transpose(picks, {2, 3, 0, 1}));
  Tensor positions = selectPositions(n, picks >= 0, {picks, candidates});
  Tensors columns = unravel(positions, {scores.size(0), scores.size(1), rounds * perRound});
  columns.back() = take(candidates, take(picks, positions, 0), 0);
  return stack(columns, 1);
}

void addSelectionOperators(OperatorTable &ops) {
  ops.add("NonZero", 9, nonZero);
  ops.add("Compress", 9, compress);
  ops.add("Unique", 11, uniqueSlices);
  ops.add("NonMaxSuppression", 10, nonMaxSuppression);
  ops.markAsNarrow({"NonZero", "Compress", "Unique"});
}

} // namespace benday::importing
