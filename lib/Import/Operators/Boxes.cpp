// PopART's operators on boxes and runs of rows, whose places are known only at run time.

#include "Operators.h"

namespace benday::importing {

namespace {

/// The part of input 0 that starts at the offsets in input 1.
class Box {
public:
  explicit Box(Node &n);

  Tensor read() const;
  /// Whether each element of the whole lies in the box.
  Tensor contains() const;
  /// A tensor of the whole's shape with `values` in the box, and anything outside it.
  Tensor place(Tensor values) const;

private:
  Tensor whole;
  Ints axes;
  Sizes shape;
  Tensors offsets;
};

Box::Box(Node &n) : whole(n.input(0)), axes(n.attr<Ints>("axes")), shape(whole.shape()) {
  normalizeAxes(axes, whole.rank());
  auto sizes = n.attr<Ints>("sizes");
  if (sizes.size() != axes.size())
    refuse("the sizes ", toString(sizes), " should have an entry for each of the axes ",
           toString(axes));
  Tensor all = integerVector(n.input(1), std::ssize(axes), "the input of offsets");
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    axis = normalizeAxis(axis, whole.rank());
    int64_t length = shape[axis].fixed("taking a box from an axis");
    if (size < 1 || size > length)
      refuse("a box of size ", size, " does not fit the ", shape[axis], " elements of axis ", axis);
    Tensor offset = pick(all, 0, std::ssize(offsets));
    check((offset >= 0) & (offset <= length - size),
          text("an offset puts the box outside the ", shape[axis], " elements of axis ", axis));
    offsets.push_back(offset);
    shape[axis] = size;
  }
  auto withoutOnes = [](Sizes given) {
    std::erase(given, 1);
    return given;
  };
  if (n.hasInput(2) && withoutOnes(n.input(2).shape()) != withoutOnes(shape))
    requireShape(n.input(2), shape, "input 2");
}

Tensor Box::read() const {
  Tensor part = whole;
  for (auto [axis, offset] : llvm::zip(axes, offsets))
    part = take(part, offset + iota(whole.builder(), shape[axis]), axis);
  return part;
}

Tensor Box::contains() const {
  Tensor isInside = full(whole.builder(), DType::Bool, {}, 1);
  for (auto [axis, offset] : llvm::zip(axes, offsets)) {
    Tensor index = indexAlong(whole, axis) - offset;
    isInside = isInside & (index >= 0) & (index < shape[axis].fixed());
  }
  return isInside;
}

Tensor Box::place(Tensor values) const {
  values = reshape(values, shape);
  for (auto [axis, offset] : llvm::zip(axes, offsets))
    values = take(values, iota(whole.builder(), whole.size(axis)) - offset, axis);
  return values;
}

} // namespace

/// Makes the call fail unless each run of `counts` rows from `offsets` lies within `rows`.
static void checkRuns(Tensor counts, Tensor offsets, const Size &length) {
  int64_t rows = length.fixed("copying rows");
  check(equal(counts, 0) | ((counts > 0) & (offsets >= 0) & (offsets <= rows - counts)),
        text("an offset and a length reach outside the ", rows, " rows"));
}

/// `destination`, with `counts[i]` rows of `source` from `from[i]` put at `to[i]`.
static Tensor copyRuns(Tensor source, Tensor destination, Tensor counts, Tensor from, Tensor to) {
  requireShape(source, join({source.size(0), destination.shape().drop_front()}), "the source");
  checkRuns(counts, from, source.size(0));
  checkRuns(counts, to, destination.size(0));
  Tensor within = unsqueeze(iota(source.builder(), destination.size(0)), 1) - to;
  Tensor row =
      reduce(Combiner::Max, select((within >= 0) & (within < counts), from + within, -1), 1);
  return select(alongAxis(row >= 0, 0, destination.rank()), take(source, row, 0), destination);
}

static Tensor sequenceSlice(Node &n) {
  Size count = product(n.input(2).shape());
  Tensor destination = n.input(1);
  requireRank(destination, 1);
  Tensor counts = integerVector(n.input(2), count, "the input of lengths");
  Tensor from = integerVector(n.input(3), count, "the input of source offsets");
  Tensor to = integerVector(n.input(4), count, "the input of destination offsets");
  return copyRuns(n.input(0), n.attr("zeroUnused", 0) ? fullLike(destination, 0) : destination,
                  counts, from, to);
}

/// [sequences, longest, ...]: the runs of `rows`, each followed by zeros.
static Tensor unpackRuns(Tensor rows, Tensor offsets, Tensor lengths, int64_t longest) {
  checkRuns(lengths, offsets, rows.size(0));
  check(lengths <= longest, text("a sequence is longer than the maximum of ", longest));
  Tensor step = iota(rows.builder(), longest);
  Tensor isUsed = unsqueeze(step < unsqueeze(lengths, 1), axisRange(2, rows.rank() + 1));
  return select(isUsed, take(rows, unsqueeze(offsets, 1) + step, 0), 0);
}

static Tensor packedDataBlock(Node &n) {
  auto longest = n.attr<Ints>("maxSequenceLengths");
  auto batch = n.attr<int64_t>("callbackBatchSize");
  int64_t last = 3 * std::ssize(longest);
  if (longest.empty() || n.inputCount() != last + 2)
    refuse("it should have three inputs for each of maxSequenceLengths, and two for the result");
  if (batch < 1 || batch > INT32_MAX)
    refuse("callbackBatchSize is ", batch, " but should be positive");
  int64_t count = product(n.input(last).shape()).fixed("batching sequences");
  // Empty sequences fill the last batch.
  int64_t batches = llvm::divideCeilSigned(count, batch);
  auto perSequence = [&](int64_t index) {
    Tensor values = integerVector(n.input(index), count, text("input ", index));
    return padLastAxes(values, 0, 0, batches * batch - count);
  };

  Tensors sequences;
  for (int64_t first = 0; first < last; first += 3) {
    Tensor offsets = perSequence(first + 1);
    Tensor padded = unpackRuns(n.input(first), offsets, perSequence(first + 2), longest[first / 3]);
    sequences.push_back(reshape(padded, join({{batches, batch}, padded.shape().drop_front()})));
  }
  Tensors results = n.scanOverGraph({}, sequences, [&](auto, ArrayRef<Tensor> steps) {
    return n.importGraph("callback", steps);
  });
  if (results.size() != 1 || results[0].rank() < 3 || results[0].size(1) != batch)
    refuse("its graph should give one tensor, of shape [", batch, ", rows, ...]");

  Tensor y = results[0];
  int64_t rows = y.size(2).fixed("copying rows");
  Sizes row = y.shape().drop_front(3);
  Tensor lengths = perSequence(last + 1);
  check(lengths <= rows, text("a result is longer than the ", rows, " rows that the graph gives"));
  Tensor zeros = full(n.builder(), y.dtype(), join({n.attr<int64_t>("resultSize"), row}), 0);
  Tensor from = iota(n.builder(), batches * batch) * rows;
  return copyRuns(reshape(y, join({batches * batch * rows, row})), zeros, lengths, from,
                  perSequence(last));
}

void addBoxOperators(OperatorTable &ops) {
  ops.addGraphcore("DynamicSlice", [](Node &n) {
    Tensor part = Box(n).read();
    return n.hasInput(2) ? reshape(part, n.input(2).shape()) : part;
  });
  ops.addGraphcore("DynamicUpdate", [](Node &n) {
    Box box(n);
    Tensor values = box.place(n.input(2));
    return select(box.contains(), values, n.input(0));
  });
  ops.addGraphcore("DynamicAdd", [](Node &n) {
    Box box(n);
    Tensor values = box.place(n.input(2));
    return n.input(0) + select(box.contains(), values, 0);
  });
  ops.addGraphcore("DynamicZero", [](Node &n) { return select(Box(n).contains(), 0, n.input(0)); });
  ops.addGraphcore("SequenceSlice", sequenceSlice);
  ops.addGraphcore("PackedDataBlock", packedDataBlock);
}

} // namespace benday::importing
