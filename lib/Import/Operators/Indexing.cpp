// Operators that read or write elements by index.

#include "Operators.h"

#include "benday/Dialect/Folding.h"
#include "benday/Support/Limits.h"

#include <numeric>

namespace benday::importing {

Tensor take(Tensor data, Tensor indices, int64_t axis) {
  axis = normalizeAxis(axis, data.rank());
  if (indices.rank() == 0)
    return squeeze(take(data, unsqueeze(indices, 0), axis), axis);
  Sizes after = data.shape().drop_front(axis + 1);
  Tensor spread = broadcast(reshape(indices, join({indices.shape(), Ints(after.size(), 1)})),
                            join({data.shape().take_front(axis), indices.shape(), after}));
  return gather(unsqueeze(data, axisRange(axis + 1, axis + indices.rank())), spread, axis);
}

Tensor repeatEach(Tensor x, int64_t axis, int64_t count) {
  Sizes shape = setAxes(x.shape(), axis, x.size(axis) * count);
  // What repeats along an earlier axis too is still copied only once.
  if (auto merge = x.value().getDefiningOp<ReshapeOp>();
      merge && merge.getInput().getDefiningOp<BroadcastOp>() &&
      rankOf(merge.getInput()) > x.rank() &&
      shapeOf(merge.getInput()).take_back(x.rank() - axis) == x.shape().drop_front(axis)) {
    axis += rankOf(merge.getInput()) - x.rank();
    x = {x.builder(), merge.getInput()};
  }
  Tensor single = unsqueeze(x, axis + 1);
  return reshape(broadcast(single, setAxes(single.shape(), axis + 1, count)), shape);
}

/// `indices` cut into stretches with a constant step.
static SmallVector<IntsRef> evenRuns(IntsRef indices) {
  SmallVector<IntsRef> runs;
  while (!indices.empty()) {
    size_t length = std::min<size_t>(2, indices.size());
    while (length < indices.size() &&
           indices[length] - indices[length - 1] == indices[1] - indices[0])
      ++length;
    runs.push_back(indices.take_front(length));
    indices = indices.drop_front(length);
  }
  return runs;
}

void requireFewIndices(double count) {
  if (count > kMostKnownIndices)
    refuse("one axis needs a table of over ", kMostKnownIndices,
           " places, which is the limit; use a shorter axis");
}

Tensor takeKnown(const Node &node, Tensor data, IntsRef indices, int64_t axis) {
  axis = normalizeAxis(axis, data.rank());
  if (indices.empty())
    return narrow(data, axis, 0, 0);

  int64_t repeats = 0;
  for (auto [position, index] : llvm::enumerate(indices))
    if (position + 1 == indices.size() || index != indices[position + 1])
      repeats = std::gcd(repeats, static_cast<int64_t>(position) + 1);
  if (repeats > 1) {
    Ints distinct;
    for (size_t position = 0; position < indices.size(); position += repeats)
      distinct.push_back(indices[position]);
    return repeatEach(takeKnown(node, data, distinct, axis), axis, repeats);
  }

  // Each run is a copy of its own, so a few beat a gather and many do not.
  constexpr size_t mostRuns = 6;
  SmallVector<IntsRef> runs = evenRuns(indices);
  if (runs.size() > mostRuns)
    return take(data, node.makeVector(indices), axis);
  auto view = [&](IntsRef run) {
    int64_t step = run.size() > 1 ? run[1] - run[0] : 1;
    if (step == 0)
      return repeatEach(narrow(data, axis, run[0], 1), axis, std::ssize(run));
    return narrow(data, axis, run[0], std::ssize(run), step);
  };
  return concat(llvm::map_to_vector(runs, view), axis);
}

static Tensor gatherSlices(Node &n) {
  Tensor data = n.input(0);
  Tensor indices = n.input(1);
  int64_t axis = normalizeAxis(n.attr("axis", 0), data.rank());
  // Time can be followed through a window, but not through a gather.
  if (Tensor frames = n.streams() && !indices.isFloat() ? takeEvenly(n, data, 1, axis) : Tensor())
    return frames;
  std::optional<Sizes> traced = traceSizes(indices.value());
  if (!traced && !indices.isFloat() && indices.value().getDefiningOp<WeightOp>())
    traced = n.constantInts(1);
  std::optional<Shape> known;
  if (traced && traced->isFixed())
    known = traced->fixed();
  Sizes shape =
      join({data.shape().take_front(axis), indices.shape(), data.shape().drop_front(axis + 1)});
  if (known && known->size() == 1 && !data.size(axis).isFixed())
    return reshape(pick(data, axis, known->front()), shape);
  if (!data.size(axis).isFixed())
    return take(data, checkedIndices(indices, data.size(axis)), axis);
  int64_t size = data.size(axis).fixed();
  // An index out of range is refused only when it runs: its branch may never be taken.
  if (!known || llvm::any_of(*known, [&](int64_t index) { return index < -size || index >= size; }))
    return take(data, checkedIndices(indices, size), axis);
  for (int64_t &index : *known)
    index = llvm::mod(index, size);
  return reshape(takeKnown(n, data, *known, axis), shape);
}

static Tensor gatherInGroups(Node &n) {
  int64_t groups = n.attr("group_size", 1);
  if (groups == 1)
    return gatherSlices(n);
  Tensor data = n.input(0);
  int64_t axis = normalizeAxis(n.attr("axis", 0), data.rank());
  if (axis == 0 || data.size(0) != groups || n.input(1).size(0) != groups)
    refuse("axis 0 of both inputs should hold the ", groups, " groups, and not be the one indexed");
  Tensor indices = checkedIndices(n.input(1), data.size(axis));
  Sizes within = indices.shape().drop_front(), after = data.shape().drop_front(axis + 1);
  Tensor row =
      reshape(indices, setAxes(setAxes(Sizes(data.rank(), 1), 0, groups), axis, product(within)));
  return reshape(gather(data, broadcast(row, setAxes(data.shape(), axis, product(within))), axis),
                 join({data.shape().take_front(axis), within, after}));
}

/// The part of `data` that `indices` spans on every axis but `axis`.
static Tensor spannedBy(Tensor data, Tensor indices, int64_t axis) {
  requireRank(indices, data.rank(), data.rank());
  return slice(data, Ints(data.rank(), 0), Ints(data.rank(), 1),
               setAxes(indices.shape(), axis, data.size(axis)));
}

static Tensor gatherElements(Node &n) {
  Tensor data = n.input(0);
  int64_t axis = normalizeAxis(n.attr("axis", 0), data.rank());
  return gather(spannedBy(data, n.input(1), axis), checkedIndices(n.input(1), data.size(axis)),
                axis);
}

static Combiner scatterCombiner(Node &n) {
  return n.choice<Combiner>("reduction", {{"none", Combiner::Last},
                                          {"add", Combiner::Sum},
                                          {"mul", Combiner::Product},
                                          {"max", Combiner::Max},
                                          {"min", Combiner::Min}});
}

/// As `scatter`, but on the other axes `indices` may be shorter than `data`.
static Tensor scatterIntoPart(Combiner combiner, Tensor data, Tensor indices, Tensor updates,
                              int64_t axis) {
  Tensor result = scatter(combiner, spannedBy(data, indices, axis), indices, updates, axis);
  // Put back what the indices do not span, one axis at a time.
  for (int64_t other : llvm::seq(data.rank())) {
    if (result.size(other) == data.size(other))
      continue;
    Size size = result.size(other);
    Tensor rest = slice(data, setAxes(Sizes(data.rank(), 0), other, size), Ints(data.rank(), 1),
                        setAxes(result.shape(), other, data.size(other) - size));
    result = concat({result, rest}, other);
  }
  return result;
}

static Tensor scatterElements(Node &n) {
  Tensor data = n.input(0);
  int64_t axis = normalizeAxis(n.attr("axis", 0), data.rank());
  Tensor updates = withShape(n.input(2), n.input(1).shape(), "the input \"updates\"");
  return scatterIntoPart(scatterCombiner(n), data, checkedIndices(n.input(1), data.size(axis)),
                         updates, axis);
}

/// Without initial values, a place that no index names holds 1 for a product, and otherwise 0.
static Tensor scatterReduce(Node &n) {
  auto combiner = n.choice<Combiner>("reduction", {{"sum", Combiner::Sum},
                                                   {"max", Combiner::Max},
                                                   {"min", Combiner::Min},
                                                   {"mul", Combiner::Product},
                                                   {"none", Combiner::Last}});
  Tensor values = n.input(0);
  int64_t rank = values.rank(), axis = normalizeAxis(n.attr("axis", -1), rank);
  auto size = n.attr<int64_t>("axis_size");
  if (size < 1)
    refuse("axis_size is ", size, " but should be positive");
  Sizes shape = setAxes(values.shape(), axis, size);

  // A vector of indices lies along `axis`. An axis of size 1 is broadcast, and values beyond the
  // indices are left out.
  Tensor indices = checkedIndices(n.input(1), size);
  indices = indices.rank() == 1 ? alongAxis(indices, axis, rank)
                                : unsqueeze(indices, axisRange(indices.rank(), rank));
  requireRank(indices, rank, rank);
  Sizes used = values.shape();
  for (auto [count, given] : llvm::zip(used, indices.shape()))
    count = given == 1 ? count : given;
  indices = broadcast(indices, used);
  values = slice(values, Ints(rank, 0), Ints(rank, 1), used);

  auto into = [&](Combiner how, Tensor start, Tensor updates) {
    return scatterIntoPart(how, start, indices, updates, axis);
  };
  if (n.hasInput(2)) {
    requireRank(n.input(2), rank, rank);
    requireShape(n.input(2), setAxes(n.input(2).shape(), axis, size), "the initial value");
    return into(combiner, n.input(2), values);
  }
  Tensor y =
      into(combiner, broadcast(identity(n.builder(), values.dtype(), combiner), shape), values);
  if (combiner != Combiner::Max && combiner != Combiner::Min)
    return y;
  Tensor isNamed =
      into(Combiner::Last, full(n.builder(), DType::Bool, shape, 0), fullLike(indices < 0, 1));
  return select(isNamed, y, 0);
}

/// Merges the axes that tuples of indices address, from `first` on, and the tuples with them.
static std::pair<Tensor, Tensor> mergeIndexedAxes(Tensor data, Tensor tuples, int64_t first) {
  requireRank(tuples, first + 1);
  int64_t count = tuples.size(-1).fixed("the length of an index");
  if (first < 0 || first + count > data.rank())
    refuse("indices of shape ", toString(tuples.shape()), " do not fit data of shape ",
           toString(data.shape()));
  Sizes sizes = data.shape().slice(first, count);
  Tensor flat = full(data.builder(), DType::Int64, tuples.shape().drop_back(), 0);
  for (auto [axis, size] : llvm::enumerate(sizes))
    flat = flat * size + checkedIndices(pick(tuples, -1, static_cast<int64_t>(axis)), size);
  Sizes merged = join(
      {data.shape().take_front(first), product(sizes), data.shape().drop_front(first + count)});
  return {reshape(data, merged), flat};
}

static Tensor gatherTuples(Node &n) {
  int64_t axis = n.attr("batch_dims", 0);
  auto [data, indices] = mergeIndexedAxes(n.input(0), n.input(1), axis);
  Sizes after = data.shape().drop_front(axis + 1);
  Sizes shape = join({indices.shape(), after});
  if (indices.rank() == axis)
    indices = unsqueeze(indices, axis);
  Tensor spread = broadcast(reshape(indices, join({indices.shape(), Ints(after.size(), 1)})),
                            join({indices.shape(), after}));
  return reshape(gather(unsqueeze(data, axisRange(axis + 1, indices.rank())), spread, axis), shape);
}

static Tensor scatterTuples(Node &n) {
  auto [data, indices] = mergeIndexedAxes(n.input(0), n.input(1), 0);
  Sizes after = data.shape().drop_front();
  Tensor updates =
      reshape(withShape(n.input(2), join({indices.shape(), after}), "the input \"updates\""),
              join({product(indices.shape()), after}));
  return reshape(scatter(scatterCombiner(n), data, alongAxis(indices, 0, data.rank()), updates, 0),
                 n.input(0).shape());
}

static Tensor oneHot(Node &n) {
  Sizes depths =
      n.input(1).isFloat() ? Sizes(static_cast<int64_t>(n.constantFloat(1))) : n.counts(1);
  if (depths.size() != 1)
    refuse("the depth ", toString(depths), " should be one number");
  const Size &depth = depths.front();
  Tensor indices = cast(n.input(0), DType::Int64);
  Tensor values = reshape(n.input(2), {2});
  int64_t axis = n.attr("axis", -1);
  // Before opset 11, a negative index names no place.
  Tensor wrapped =
      unsqueeze(n.opset() < 11 ? indices : select(indices < 0, indices + depth, indices), axis);
  Tensor isHot = equal(wrapped, alongAxis(iota(n.builder(), depth), axis, wrapped.rank()));
  return select(isHot, pick(values, 0, 1), pick(values, 0, 0));
}

static Tensor triangle(Node &n) {
  Tensor x = n.input(0);
  Tensor diagonal = indexAlong(x, -1) - indexAlong(x, -2);
  Operand k = n.hasInput(1) ? Operand(reshape(n.input(1), {})) : 0;
  return select(n.attr("upper", 1) ? diagonal >= k : diagonal <= k, x, 0);
}

static Tensor reverseSequence(Node &n) {
  Tensor x = n.input(0);
  int64_t time = n.attr("time_axis", 0);
  int64_t batch = n.attr("batch_axis", 1);
  normalizeAxes({time, batch}, x.rank());
  Size steps = x.size(time);
  Tensor lengths = withShape(n.input(1), x.size(batch), "the input \"sequence_lens\"");
  lengths = alongAxis(cast(lengths, DType::Int64), batch, x.rank());
  check((lengths >= 0) & (lengths <= steps), "a sequence length is out of range");
  Tensor step = indexAlong(x, time);
  return gather(x, broadcast(select(step < lengths, lengths - 1 - step, step), x.shape()), time);
}

/// Writes a run of steps into a cache, from a position of its own for each of the batch.
static Tensor tensorScatter(Node &n) {
  Tensor cache = n.input(0), update = n.input(1);
  int64_t axis = normalizeAxis(n.attr("axis", -2), cache.rank());
  if (axis == 0)
    refuse("axis 0 is the batch, so it cannot hold the sequence");
  Size size = cache.size(axis);
  update =
      withShape(update, setAxes(cache.shape(), axis, update.size(axis)), "the input \"update\"");
  Tensor places = indexAlong(update, axis);
  if (n.hasInput(2))
    places = places + alongAxis(integerVector(n.input(2), cache.size(0), "the input of indices"), 0,
                                cache.rank());
  if (n.choice<bool>("mode", {{"linear", false}, {"circular", true}}))
    places = places % size;
  return scatter(Combiner::Last, cache, checkedIndices(places, size), update, axis);
}

void addIndexingOperators(OperatorTable &ops) {
  ops.add("Gather", 1, gatherSlices);
  ops.add("GatherElements", 11, gatherElements);
  ops.add("GatherND", 11, gatherTuples);
  ops.add("Scatter", 9, scatterElements);
  ops.add("ScatterElements", 11, scatterElements);
  ops.add("ScatterND", 11, scatterTuples);
  ops.add("OneHot", 9, oneHot);
  ops.add("Trilu", 14, triangle);
  ops.add("ReverseSequence", 10, reverseSequence);
  ops.add("TensorScatter", 24, tensorScatter);

  ops.addGraphcore("GroupedGather", gatherInGroups);
  ops.addGraphcore("ScatterReduce", scatterReduce);
}

} // namespace benday::importing
