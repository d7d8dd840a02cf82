// Operators that cut parts out of a tensor or put borders around it.

#include "Operators.h"

#include "benday/Support/Limits.h"

#include <numeric>

namespace benday::importing {

namespace {

/// The elements that a Slice takes along one axis.
struct Stretch {
  int64_t start, step;
  Size size;
};

} // namespace

/// Of the run-time extent we can take all, or the first or last element. ONNX would shorten any
/// other stretch when the extent is small.
static Stretch stretchOfExtent(const Size &whole, const Size &start, const Size &end,
                               int64_t step) {
  // Exporters write "to the end" as the limit of int32 or of int64.
  auto isBeyond = [&](const Size &place) { return place == whole || place.least() >= INT32_MAX; };
  bool isToEnd = step > 0 ? isBeyond(end) : end.most() <= -INT32_MAX;
  if (isToEnd && step == 1 && start == 0)
    return {0, 1, whole};
  if (isToEnd && step == -1 && (start == -1 || isBeyond(start)))
    return {-1, -1, whole};
  if (step < 0 || !((start == 0 && end == 1) || (start == -1 && isToEnd)))
    refuseRunTimeSize("slicing part of an axis");
  return {start.fixed(), 1, 1};
}

static Stretch stretchOf(const Size &length, const Size &from, const Size &to, int64_t step) {
  if (step == 0)
    refuse("a slice cannot have a step of 0");
  if (!length.isFixed())
    return stretchOfExtent(length, from, to, step);
  int64_t whole = length.fixed(), start = from.fixed("a bound of the slice"),
          end = to.fixed("a bound of the slice");
  if (whole == 0)
    return {0, 1, 0};
  auto place = [&](int64_t index, int64_t least) {
    return std::clamp(index < 0 ? index + whole : index, least, step > 0 ? whole : whole - 1);
  };
  start = place(start, 0);
  end = place(end, step > 0 ? 0 : -1);
  step = std::clamp(step, -whole, whole);
  int64_t size = llvm::divideCeilSigned(end - start, step);
  return size > 0 ? Stretch{start, step, size} : Stretch{0, 1, 0};
}

/// The axes that `count` values refer to, in their order.
static Ints axesFor(Tensor x, const std::optional<Ints> &given, int64_t count) {
  Ints axes = given.value_or(axisRange(0, count));
  normalizeAxes(axes, x.rank());
  return llvm::map_to_vector(axes, [&](int64_t axis) { return normalizeAxis(axis, x.rank()); });
}

static Tensor sliceAsAsked(Node &n) {
  std::optional<Overhang> surplus = n.acceptOverhang(Overhang::Kind::Unknown);
  Tensor x = n.input(0);
  Sizes starts = n.opset() < 10 ? Sizes(n.attr<Ints>("starts")) : n.constantSizes(1);
  Sizes ends = n.opset() < 10 ? Sizes(n.attr<Ints>("ends")) : n.constantSizes(2);
  Ints axes = axesFor(x, n.intsFrom("axes", 3), std::ssize(starts));
  Ints steps = n.hasInput(4) ? n.constantInts(4) : Ints(starts.size(), 1);
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}))
    refuse("the starts, ends, axes and steps should be equally long");

  Ints firsts(x.rank(), 0), strides(x.rank(), 1);
  Sizes sizes = x.shape();
  for (auto [axis, start, end, step] : llvm::zip(axes, starts, ends, steps)) {
    if (surplus && axis == surplus->axis && start == 0 && step == 1 &&
        (end == -surplus->high || end == x.size(axis))) {
      surplus.reset();
      continue;
    }
    Stretch stretch = stretchOf(x.size(axis), start, end, step);
    firsts[axis] = stretch.start;
    strides[axis] = stretch.step;
    sizes[axis] = stretch.size;
  }
  if (surplus)
    refuseRunTimeSize("slicing part of an axis");
  return slice(x, firsts, strides, sizes);
}

Tensors splitInto(Tensor x, int64_t axis, IntsRef sizes) {
  int64_t whole = x.size(axis).fixed();
  if (llvm::any_of(sizes, [&](int64_t size) { return size < 0 || size > whole; }) ||
      std::reduce(sizes.begin(), sizes.end()) != whole)
    refuse("the sizes ", toString(sizes), " do not split ", whole, " elements in ", sizes.size());
  Tensors parts;
  int64_t start = 0;
  for (int64_t size : sizes) {
    parts.push_back(narrow(x, axis, start, size));
    start += size;
  }
  return parts;
}

static Tensors split(Node &n) {
  Tensor x = n.input(0);
  int64_t axis = n.attr("axis", 0);
  int64_t whole = x.size(axis).fixed("splitting an axis");
  int64_t parts = n.outputCount();
  if (n.attrOr("num_outputs", parts) != parts)
    refuse("num_outputs should be ", parts, ", the number of its outputs");
  Ints sizes = n.intsFrom("split", 1).value_or(Ints());
  if (sizes.empty() && n.opset() < 18)
    return chunk(x, axis, parts);
  if (sizes.empty())
    for (int64_t each = llvm::divideCeilSigned(whole, parts), part = 0; part < parts; ++part)
      sizes.push_back(std::clamp<int64_t>(whole - part * each, 0, each));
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

static Tensor padFromItself(Node &n, llvm::StringRef mode, IntsRef low, IntsRef high) {
  auto limited = [](IntsRef pads, int64_t least, int64_t most) {
    return llvm::map_to_vector(pads, [&](int64_t count) { return std::clamp(count, least, most); });
  };
  Tensor x = padLastAxes(n.input(0), 0, limited(low, -INT32_MAX, 0), limited(high, -INT32_MAX, 0));
  Ints before = limited(low, 0, INT64_MAX);
  Sizes shape = padShape(x.shape(), before, limited(high, 0, INT64_MAX), Ints(x.rank(), 0));
  requireBoundedTensor(x.dtype(), shape);
  for (int64_t axis : llvm::seq(x.rank())) {
    if (shape[axis] == x.size(axis))
      continue;
    int64_t size = x.size(axis).fixed();
    if (size == 0)
      refuse("axis ", axis, " is empty, so only the mode \"constant\" can pad it");
    auto margin = [&](int64_t first, int64_t end) {
      requireFewIndices(static_cast<double>(end - first));
      auto source = [&](int64_t index) { return sourceIndex(mode, index, size); };
      return takeKnown(n, x, llvm::map_to_vector(llvm::seq(first, end), source), axis);
    };
    x = concat({margin(-before[axis], 0), x, margin(size, shape[axis].fixed() - before[axis])},
               axis);
  }
  return x;
}

static Tensor padAsAsked(Node &n) {
  Tensor x = n.input(0);
  Ints pads = n.opset() < 11 ? n.attr<Ints>("pads") : n.constantInts(1);
  Ints axes = axesFor(x, n.intsFrom("axes", 3), x.rank());
  if (pads.size() != 2 * axes.size())
    refuse("the pads ", toString(pads), " should have ", 2 * axes.size(), " entries");
  Ints low(x.rank(), 0), high(x.rank(), 0);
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
  if (mode == "constant") {
    // Zeros along the run-time extent are left to the convolution that follows.
    int64_t axis = firstRunTimeAxis(x.shape());
    mlir::TypedAttr splat = splatOf(value.resolve(n.builder(), x.dtype()).value());
    if (axis >= 2 && axis < x.rank() && (low[axis] != 0 || high[axis] != 0) &&
        std::min(low[axis], high[axis]) >= 0 && std::max(low[axis], high[axis]) <= INT32_MAX &&
        splat == n.builder().getZeroAttr(elementTypeOf(x.value()))) {
      n.overhang = {Overhang::Kind::Zeros, axis, std::exchange(low[axis], 0),
                    std::exchange(high[axis], 0)};
      return padLastAxes(x, 0, low, high);
    }
    return pad(x, value, low, high);
  }
  if (mode != "edge" && mode != "reflect" && mode != "wrap")
    refuseChoice("mode", mode);
  return padFromItself(n, mode, low, high);
}

static Tensor centerCropPad(Node &n) {
  Tensor x = n.input(0);
  Ints sizes = n.constantInts(1);
  Ints axes = axesFor(x, n.attr("axes", axisRange(0, x.rank())), x.rank());
  if (sizes.size() != axes.size())
    refuse("the shape ", toString(sizes), " should have ", axes.size(), " entries");
  Ints low(x.rank(), 0), high(x.rank(), 0);
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    int64_t growth = (size - x.size(axis)).fixed("centring an axis");
    low[axis] = growth / 2;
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
