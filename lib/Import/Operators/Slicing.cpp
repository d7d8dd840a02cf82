// Operators that cut parts out of a tensor or put borders around it.

#include "Operators.h"

#include "benday/Dialect/Folding.h"
#include "benday/Support/Limits.h"

#include <numeric>

namespace benday::importing {

namespace {

/// The elements that a Slice takes along one axis.
struct Stretch {
  Size start;
  int64_t step;
  Size size;
};

} // namespace

static Stretch stretchOf(Builder &builder, const Size &whole, const Size &from, const Size &to,
                         int64_t step) {
  if (whole == 0)
    return {0, 1, 0};
  // Exporters write "to the end" as the limit of int32 or of int64.
  int64_t far = whole.isFixed() ? whole.fixed() + 1 : INT32_MAX;
  // The first or the last element is wanted as one element, and not as "at most one".
  if (!whole.isFixed() && step > 0 && ((from == 0 && to == 1) || (from == -1 && to.least() >= far)))
    return {from == 0 ? 0 : whole - 1, 1, 1};
  Size last = step > 0 ? whole : whole - 1;
  auto place = [&](const Size &index, int64_t least) {
    if (index.least() >= far || index.most() <= -far)
      return index.least() >= far ? last : smaller(builder, least, last);
    bool isFromStart = assumeAtLeast(builder, index, 0, "as a bound of a slice");
    return smaller(builder, isFromStart ? index : larger(builder, index + whole, least), last);
  };
  Size start = place(from, 0), end = place(to, step > 0 ? 0 : -1);
  step = std::clamp(step, -std::max<int64_t>(far - 1, 1), std::max<int64_t>(far - 1, 1));
  Size size = larger(builder, ceilDiv(step > 0 ? end - start : start - end, std::abs(step)), 0);
  return size == 0 ? Stretch{0, 1, 0} : Stretch{start, step, size};
}

/// The same for bounds that the data decides, with a positive step.
static Stretch stretchFromData(Node &n, const Size &whole, Tensor from, Tensor to, int64_t step) {
  // A loop that takes x[i : i + 2] needs the same shape in each trip.
  if (std::optional<int64_t> length = traceDistance(from.value(), to.value());
      length > 0 && n.builder().getBlock()->getParent()->getParentOfType<ScanOp>()) {
    check(equal(to - from, *length), "the length of the slice changes");
    // A start outside the axis is no mistake, so it is left for the slice to require otherwise.
    return {n.sizeFromData(clamp(from, -1, whole) + 1, whole + 1) - 1, step,
            ceilDiv(*length, step)};
  }
  auto place = [&](Tensor index) {
    return min(select(index < 0, max(index + whole, 0), index), whole);
  };
  step = std::min<int64_t>(step, INT32_MAX);
  Size start = n.sizeFromData(place(from), whole);
  return {start, step, n.sizeFromData((max(place(to) - start, 0) + (step - 1)) / step, whole)};
}

/// The axes that `count` values refer to, in their order.
static Ints axesFor(Tensor x, const std::optional<Ints> &given, int64_t count) {
  Ints axes = given.value_or(axisRange(0, count));
  normalizeAxes(axes, x.rank());
  return llvm::map_to_vector(axes, [&](int64_t axis) { return normalizeAxis(axis, x.rank()); });
}

static Tensor sliceAsAsked(Node &n) {
  Tensor x = n.input(0);
  auto isFromData = [&](int64_t index) {
    return n.opset() >= 10 && !traceSizes(n.input(index).value()) &&
           n.mayBecomeSymbol(n.input(index));
  };
  Ints steps = n.hasInput(4) ? n.constantInts(4) : Ints();
  bool areFromData = (isFromData(1) || isFromData(2)) &&
                     llvm::all_of(steps, [](int64_t step) { return step > 0; });
  auto boundsIn = [&](const char *attribute, int64_t index) {
    return n.opset() < 10 ? Sizes(n.attr<Ints>(attribute))
           : areFromData  ? Sizes(product(n.input(index).shape()).fixed("a list of bounds"), kOpen)
                          : n.constantSizes(index);
  };
  Sizes starts = boundsIn("starts", 1), ends = boundsIn("ends", 2);
  Ints axes = axesFor(x, n.intsFrom("axes", 3), std::ssize(starts));
  if (!n.hasInput(4))
    steps.assign(starts.size(), 1);
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}))
    refuse("the starts, ends, axes and steps should be equally long");
  if (llvm::is_contained(steps, 0))
    refuse("a slice cannot have a step of 0");

  Sizes firsts(x.rank(), 0), sizes = x.shape();
  Ints strides(x.rank(), 1);
  for (auto [entry, axis, start, end, step] : llvm::enumerate(axes, starts, ends, steps)) {
    auto bound = [&](int64_t index) {
      return pick(integerVector(n.input(index), axes.size(), "a list of bounds"), 0,
                  static_cast<int64_t>(entry));
    };
    Stretch stretch = areFromData ? stretchFromData(n, x.size(axis), bound(1), bound(2), step)
                                  : stretchOf(n.builder(), x.size(axis), start, end, step);
    firsts[axis] = stretch.start;
    strides[axis] = stretch.step;
    sizes[axis] = stretch.size;
  }
  return slice(x, firsts, strides, sizes);
}

Tensors splitInto(Tensor x, int64_t axis, const Sizes &sizes) {
  Size whole = x.size(axis);
  if (llvm::any_of(
          sizes, [&](const Size &size) { return size.most() < 0 || size.least() > whole.most(); }))
    refuse("the sizes ", toString(sizes), " do not split ", whole, " elements in ", sizes.size());
  Size total = std::accumulate(sizes.begin(), sizes.end(), Size());
  if (total != whole && (total - whole).isFixed())
    refuse("the sizes ", toString(sizes), " do not split ", whole, " elements in ", sizes.size());
  agree(x.builder(), total, whole);
  Tensors parts;
  Size start;
  for (const Size &size : sizes) {
    parts.push_back(narrow(x, axis, start, size));
    start += size;
  }
  return parts;
}

static Tensors split(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.attr("axis", 0), parts = n.outputCount();
  Size whole = x.size(axis);
  if (n.attrOr("num_outputs", parts) != parts)
    refuse("num_outputs should be ", parts, ", the number of its outputs");
  Sizes sizes = n.hasInput(1) ? n.counts(1, whole) : Sizes(n.attr("split", Ints()));
  if (sizes.empty() && n.opset() < 18)
    return chunk(x, axis, parts);
  if (sizes.empty())
    for (Size start; std::ssize(sizes) < parts; start += sizes.back())
      sizes.push_back((std::ssize(sizes) + 1 == parts
                           ? whole
                           : smaller(ceilDiv(whole, parts) * (sizes.size() + 1), whole)) -
                      start);
  if (std::ssize(sizes) != parts)
    refuse("the sizes ", toString(sizes), " do not split ", whole, " elements in ", parts);
  return splitInto(x, axis, sizes);
}

/// The element that Pad's `mode` puts at `index`, which may lie outside an axis of `size`.
static int64_t sourceIndex(llvm::StringRef mode, int64_t index, int64_t size) {
  if (mode == "edge" || size == 1)
    return std::clamp<int64_t>(index, 0, size - 1);
  if (mode == "wrap")
    return llvm::mod(index, size);
  int64_t period = 2 * (size - 1);
  return std::min(llvm::mod(index, period), llvm::mod(-index, period));
}

/// The same as ops, for sizes that only a call tells.
static Tensor sourceIndex(llvm::StringRef mode, Tensor index, const Size &size) {
  if (mode == "edge")
    return clamp(index, 0, size - 1);
  Size period = mode == "wrap" ? size : 2 * (size - 1);
  Tensor phase = (index % period + period) % period;
  return mode == "wrap" ? phase : min(phase, period - phase);
}

static Tensor padFromItself(Node &n, llvm::StringRef mode, Sizes low, Sizes high) {
  Tensor x = crop(n.input(0), low, high);
  for (Size &count : llvm::concat<Size>(low, high))
    count = larger(n.builder(), count, 0);
  requireBoundedTensor(x.dtype(), padShape(x.shape(), low, high, Ints(x.rank(), 0)));
  for (auto [axis, size, before, after] : llvm::enumerate(x.shape(), low, high)) {
    if (before == 0 && after == 0)
      continue;
    if (size == 0)
      refuse("axis ", axis, " is empty, so only the mode \"constant\" can pad it");
    auto along = static_cast<int64_t>(axis);
    auto margin = [&](const Size &first, const Size &count) {
      if (!Sizes{size, first, count}.isFixed())
        return take(x, sourceIndex(mode, iota(n.builder(), count) + first, size), along);
      requireFewIndices(static_cast<double>(count.fixed()));
      auto source = [&](int64_t index) {
        return sourceIndex(mode, first.fixed() + index, size.fixed());
      };
      return takeKnown(n, x, llvm::map_to_vector(llvm::seq(count.fixed()), source), along);
    };
    x = concat({margin(-before, before), x, margin(size, after)}, along);
  }
  return x;
}

/// A pad from the data may be negative, so it is one count less another.
static Sizes padsOf(Node &n) {
  Tensor pads = n.input(1);
  if (pads.isFloat() || pads.rank() != 1 || !pads.size(0).isFixed() ||
      pads.size(0).fixed() > 2 * n.input(0).rank() || !n.mayBecomeSymbol(pads))
    return n.constantSizes(1);
  Size longest = 0;
  for (const Size &size : n.input(0).shape())
    longest = std::max(longest.fixed(), size.most());
  Sizes sizes;
  for (const std::optional<Size> &known : traceEachSize(pads.value())) {
    if (known) {
      sizes.push_back(*known);
      continue;
    }
    Tensor count = pick(pads, 0, std::ssize(sizes));
    Size added = defineSize(max(count, 0), n.makeSymbol());
    sizes.push_back(added - defineSize(max(-count, 0), n.makeSymbol(longest)));
  }
  return sizes;
}

static Tensor padAsAsked(Node &n) {
  Tensor x = n.input(0);
  Sizes pads = n.opset() < 11 ? Sizes(n.attr<Ints>("pads")) : padsOf(n);
  Ints axes = axesFor(x, n.intsFrom("axes", 3), x.rank());
  if (pads.size() != 2 * axes.size())
    refuse("the pads ", toString(pads), " should have ", 2 * axes.size(), " entries");
  Sizes low(x.rank(), 0), high(x.rank(), 0);
  for (auto [index, axis] : llvm::enumerate(axes)) {
    low[axis] = pads[index];
    high[axis] = pads[index + axes.size()];
  }
  Operand value = n.hasInput(2) ? Operand(n.input(2)) : n.attr("value", 0.0);
  // A stream's history starts from it.
  if (n.streams() && !n.keepsWeights() && x.isFloat() && n.hasInput(2) &&
      n.isConstant(n.input(2)) && !splatOf(n.input(2).value()))
    value = n.constantFloat(2);
  std::string mode = n.attr("mode", "constant");
  if (mode == "constant")
    return pad(x, value, low, high);
  if (mode != "edge" && mode != "reflect" && mode != "wrap")
    refuseChoice("mode", mode);
  return padFromItself(n, mode, low, high);
}

static Tensor centerCropPad(Node &n) {
  Tensor x = n.input(0);
  Sizes sizes = n.counts(1);
  Ints axes = axesFor(x, n.attr("axes", axisRange(0, x.rank())), x.rank());
  if (sizes.size() != axes.size())
    refuse("the shape ", toString(sizes), " should have ", axes.size(), " entries");
  Sizes low(x.rank(), 0), high(x.rank(), 0);
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    Size growth = size - x.size(axis);
    low[axis] = floorDiv(larger(growth, 0), 2) - floorDiv(larger(-growth, 0), 2);
    high[axis] = growth - low[axis];
  }
  return padLastAxes(x, 0, low, high);
}

void addSlicingOperators(OperatorTable &ops) {
  ops.add("Slice", 1, sliceAsAsked);
  ops.add("Split", 2, split);
  ops.add("Pad", 2, padAsAsked);
  ops.add("CenterCropPad", 18, centerCropPad);

  ops.addGraphcore("Slice", sliceAsAsked);
  ops.addGraphcore("Subsample",
                   [](Node &n) { return subsample(n.input(0), n.attr<Ints>("strides")); });
  ops.addGraphcore("Reverse",
                   [](Node &n) { return reverse(n.input(0), n.attr<Ints>("dimensions")); });
}

} // namespace benday::importing
