// Convolutions and pools: the operators that slide a window over the axes after N and C.

#include "Operators.h"

namespace benday::importing {

namespace {
enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };
} // namespace

static AutoPad readAutoPad(Node &n) {
  return n.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::NotSet},
                                        {"", AutoPad::NotSet},
                                        {"VALID", AutoPad::Valid},
                                        {"SAME_UPPER", AutoPad::SameUpper},
                                        {"SAME_LOWER", AutoPad::SameLower}});
}

static Ints readPerAxis(Node &n, llvm::StringRef name, size_t count, int64_t least) {
  Ints values = n.attr(name, Ints());
  if (values.empty())
    return Ints(count, least);
  if (values.size() != count ||
      llvm::any_of(values, [&](int64_t value) { return value < least || value > INT32_MAX; }))
    refuse("the ", name.str(), " ", toString(values), " should be ", count, " numbers of at least ",
           least);
  return values;
}

ConvGeometry readGeometry(Node &n, size_t rank) {
  Ints pads = readPerAxis(n, "pads", 2 * rank, 0);
  if (readAutoPad(n) != AutoPad::NotSet)
    pads.assign(2 * rank, 0);
  return {readPerAxis(n, "strides", rank, 1), readPerAxis(n, "dilations", rank, 1),
          Ints(IntsRef(pads).take_front(rank)), Ints(IntsRef(pads).drop_front(rank)),
          n.attr("group", 1)};
}

static ConvGeometry readGeometry(Node &n) {
  requireRank(n.input(0), 3);
  return readGeometry(n, n.input(0).rank() - 2);
}

static int64_t reachOf(const ConvGeometry &geometry, IntsRef sizes, size_t axis) {
  return (sizes[axis] - 1) * geometry.dilations[axis] + 1;
}

/// How much of a padding of `total` goes in front.
static Size frontOf(const Size &total, AutoPad mode) {
  return mode == AutoPad::SameUpper ? floorDiv(total, 2) : ceilDiv(total, 2);
}

namespace {

/// A window's geometry, and its padding with `auto_pad` worked out.
struct Sliding {
  Sliding(Node &n, IntsRef sizes);

  ConvGeometry geometry;
  Sizes low, high;
};

Sliding::Sliding(Node &n, IntsRef sizes)
    : geometry(readGeometry(n)), low(geometry.low), high(geometry.high) {
  AutoPad mode = readAutoPad(n);
  if (mode != AutoPad::SameUpper && mode != AutoPad::SameLower)
    return;
  for (auto [axis, whole, stride] :
       llvm::enumerate(n.input(0).shape().drop_front(2), geometry.strides)) {
    Size lastStep = whole - floorDiv(whole - 1, stride) * stride;
    Size total = larger(reachOf(geometry, sizes, axis) - lastStep, 0);
    low[axis] = frontOf(total, mode);
    high[axis] = total - low[axis];
  }
}

} // namespace

/// An empty chunk of a stream leaves the window no place, and so may an empty input of a layer that
/// keeps its length. Anywhere else that is a mistake.
static void requirePlaces(Node &n, Tensor y, IntsRef sizes) {
  for (const Size &places : y.shape().drop_front(2))
    if (!places.isFixed() && !places.asSymbol() && !n.streams())
      requireAtLeast(n.builder(), places, 1,
                     text("for a window of ", toString(sizes), " to fit its input"));
}

Shape kernelSizes(Node &n, Tensor weights) {
  requireRank(n.input(0), 3);
  requireRank(weights, n.input(0).rank(), n.input(0).rank());
  Shape sizes = weights.shape().fixed("a convolution's weights");
  sizes.erase(sizes.begin(), sizes.begin() + 2);
  if (n.has("kernel_shape") && IntsRef(n.attr<Ints>("kernel_shape")) != IntsRef(sizes))
    refuse("kernel_shape contradicts the weights, which have the shape ",
           toString(weights.shape()));
  return sizes;
}

Tensor convolve(Node &n, Tensor x, Tensor weights) {
  Shape sizes = kernelSizes(n, weights);
  auto [geometry, low, high] = Sliding(n, sizes);
  if (low.isFixed() && high.isFixed()) {
    geometry.low = llvm::to_vector(low.fixed());
    geometry.high = llvm::to_vector(high.fixed());
  }
  Tensor y =
      conv(low.isFixed() && high.isFixed() ? x : padLastAxes(x, 0, low, high), weights, geometry);
  if (!n.streams() && llvm::is_contained(y.shape().drop_front(2), 0))
    refuse("a window of ", toString(weights.shape().drop_front(2)), " does not fit the input ",
           toString(x.shape()), " and its padding; give a larger input");
  requirePlaces(n, y, sizes);
  return y;
}

Tensor addChannelBias(Tensor y, Tensor bias) {
  if (!bias)
    return y;
  return y + alongAxis(withShape(bias, y.size(1), "the bias"), 1, y.rank());
}

static Tensor convTranspose(Node &n) {
  Tensor x = n.input(0);
  Shape sizes = kernelSizes(n, n.input(1));
  x = conform(x, setAxes(x.shape(), 1, n.input(1).size(0)));
  ConvGeometry geometry = readGeometry(n);
  AutoPad mode = readAutoPad(n);
  Ints extra = readPerAxis(n, "output_padding", sizes.size(), 0);
  Ints wanted = n.attr("output_shape", Ints());
  if (std::ssize(wanted) == x.rank())
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != sizes.size())
    refuse("the output_shape ", toString(wanted), " should have ", sizes.size(), " entries");

  for (auto [axis, length, stride] : llvm::enumerate(x.shape().drop_front(2), geometry.strides)) {
    if (!wanted.empty() || mode == AutoPad::SameUpper || mode == AutoPad::SameLower) {
      Size whole = (length - 1) * stride + reachOf(geometry, sizes, axis) + extra[axis];
      int64_t excess = (whole - (wanted.empty() ? length * stride : wanted[axis]))
                           .fixed("the attribute output_shape");
      geometry.low[axis] = frontOf(std::max<int64_t>(excess, 0), mode).fixed();
      geometry.high[axis] = excess - geometry.low[axis];
    }
    geometry.high[axis] -= extra[axis];
  }
  return addChannelBias(transposedConv(x, n.input(1), geometry), n.optionalInput(2));
}

/// Several convolutions, with three inputs each. An attribute holds their lists one after another.
static Tensors multiConv(Node &n) {
  llvm::StringMap<size_t> used;
  Tensors results;
  for (int64_t first = 0; first < 3 * n.outputCount(); first += 3) {
    Tensor x = n.input(first), weights = n.input(first + 1);
    requireRank(x, 3);
    requireRank(weights, x.rank(), x.rank());
    size_t rank = x.rank() - 2;
    auto next = [&](llvm::StringRef name, size_t count, int64_t fallback) {
      if (!n.has(name))
        return Ints(count, fallback);
      auto all = n.attr<Ints>(name);
      size_t end = used[name] += count;
      bool isLast = first + 3 == 3 * n.outputCount();
      int64_t least = fallback == 1 ? 1 : -INT32_MAX;
      if (all.size() < end || (isLast && all.size() > end) ||
          llvm::any_of(all, [&](int64_t value) { return value < least || value > INT32_MAX; }))
        refuse("the ", name.str(), " ", toString(all), " should hold ", count / rank,
               " number(s) for each spatial axis", fallback == 1 ? ", all positive" : "");
      return Ints(IntsRef(all).slice(end - count, count));
    };
    auto padded = [&](Tensor image, IntsRef pads) {
      return padLastAxes(image, 0, pads.take_front(rank), pads.drop_front(rank));
    };

    Ints gaps{0, 0};
    for (int64_t dilation : next("inDilations", rank, 1))
      gaps.push_back(dilation - 1);
    if (Ints none(x.rank(), 0); gaps != none)
      x = pad(x, 0, none, none, gaps);
    int64_t channels = x.size(1).fixed("grouping channels");
    ConvGeometry geometry{next("strides", rank, 1), next("dilations", rank, 1), Ints(rank, 0),
                          Ints(rank, 0), channels / std::max<int64_t>(weights.size(1).fixed(), 1)};
    Tensor y = conv(padded(x, next("pads", 2 * rank, 0)), weights, geometry);
    results.push_back(
        addChannelBias(padded(y, next("outPads", 2 * rank, 0)), n.optionalInput(first + 2)));
  }
  return results;
}

namespace {

/// The window of a pool.
struct PoolWindow : Sliding {
  explicit PoolWindow(Node &n) : PoolWindow(n, readSizes(n)) {}
  PoolWindow(Node &n, const Ints &sizes);

  static Ints readSizes(Node &n) {
    requireRank(n.input(0), 3);
    n.attr<Ints>("kernel_shape");
    return readPerAxis(n, "kernel_shape", n.input(0).rank() - 2, 1);
  }

  Tensor padded(Tensor x, const Operand &value) const {
    return padLastAxes(x, value, low, highWithOverhang);
  }
  Tensor combine(Combiner combiner, Tensor x) const {
    Tensor y = pool(combiner, x, sizes, geometry.strides, geometry.dilations);
    requirePlaces(node, y, sizes);
    return y;
  }
  Tensor spread(Tensor x) const { return window(x, sizes, geometry.strides, geometry.dilations); }

  Node &node;
  Ints sizes;
  /// With `ceil_mode`, the last window may reach beyond the padding.
  Sizes highWithOverhang;
};

PoolWindow::PoolWindow(Node &n, const Ints &sizes)
    : Sliding(n, sizes), node(n), sizes(sizes), highWithOverhang(high) {
  if (!n.attr("ceil_mode", 0) || readAutoPad(n) != AutoPad::NotSet)
    return;
  for (auto [axis, whole, stride] :
       llvm::enumerate(n.input(0).shape().drop_front(2), geometry.strides)) {
    if (stride == 1)
      continue;
    Size room = low[axis] + whole + high[axis] - reachOf(geometry, sizes, axis);
    Size lastStart = ceilDiv(room, stride) * stride;
    // No window starts past the input.
    lastStart = lastStart - isLess(low[axis] + whole - 1, lastStart) * stride;
    highWithOverhang[axis] += lastStart - room;
  }
}

} // namespace

static Tensor averagePool(Node &n) {
  Tensor x = n.input(0);
  PoolWindow window(n);
  Tensor total = window.combine(Combiner::Sum, window.padded(x, 0));
  Ints none(window.sizes.size(), 0);
  bool countsPads = n.attr("count_include_pad", 0);
  Sizes low = countsPads ? window.low : none, high = countsPads ? window.high : none;
  if (low == window.low && high == window.highWithOverhang)
    return total / elementCount(window.sizes);

  Sizes lowRest, highRest;
  for (size_t axis = 0; axis < none.size(); ++axis) {
    lowRest.push_back(window.low[axis] - low[axis]);
    highRest.push_back(window.highWithOverhang[axis] - high[axis]);
  }
  Sizes counted = padShape(x.shape().drop_front(2), low, high, none);
  Tensor ones = full(n.builder(), x.dtype(), join({{1, 1}, counted}), 1);
  return total / window.combine(Combiner::Sum, padLastAxes(ones, 0, lowRest, highRest));
}

static Tensors maxPool(Node &n) {
  Tensor x = n.input(0);
  PoolWindow window(n);
  bool isColumnMajor = n.attr("storage_order", 0);
  Tensor padded = window.padded(x, identity(n.builder(), x.dtype(), Combiner::Max));
  Tensor y = window.combine(Combiner::Max, padded);
  if (!n.hasOutput(1))
    return {y};

  Size count = product(x.shape());
  Tensor places = reshape(iota(n.builder(), count), x.shape());
  Tensor elements = window.spread(padded);
  Ints within = axisRange(y.rank(), elements.rank());
  Tensor isLargest = equal(elements, unsqueeze(y, within)) | isNaN(elements);
  Tensor first = reduce(
      Combiner::Min, select(isLargest, window.spread(window.padded(places, count)), count), within);
  if (!isColumnMajor)
    return {y, first};
  Ints flip = join({{0, 1}, llvm::to_vector(llvm::reverse(axisRange(2, x.rank())))});
  Tensor renumbered = transpose(reshape(places, permute(x.shape(), flip)), flip);
  return {y, take(reshape(renumbered, count), first, 0)};
}

static Tensor maxUnpool(Node &n) {
  Tensor x = n.input(0);
  ConvGeometry geometry = readGeometry(n);
  Ints sizes = readPerAxis(n, "kernel_shape", geometry.low.size(), 1);
  Size count = product(x.shape());
  Tensor places = withShape(n.input(1), x.shape(), "the input of indices");
  Sizes shape = x.shape().take_front(2);
  for (auto [axis, size] : llvm::enumerate(x.shape().drop_front(2))) {
    shape.push_back((size - 1) * geometry.strides[axis] + sizes[axis] - geometry.low[axis] -
                    geometry.high[axis]);
  }
  Sizes wanted = shape;
  if (n.hasInput(2)) {
    requireShape(n.input(2), x.rank(), "the input \"output_shape\"");
    wanted = n.counts(2);
    checkBroadcast({}, wanted);
  }
  // MaxPool counts places in its whole input. ONNX's evaluator alone takes them to be in the part
  // that the windows cover.
  if (n.author() != Author::Onnx)
    shape = wanted;
  Tensor zeros = full(n.builder(), x.dtype(), product(shape), 0);
  auto putAt = [&](Tensor indices) {
    return Tensors{scatter(Combiner::Last, zeros, indices, reshape(x, count), 0)};
  };
  // No pool counts from the end, so as a rule the places need no copy that wraps them.
  places = reshape(places.isFloat() ? places : cast(places, DType::Int64), count);
  Tensor isPlain = reduce(Combiner::Min, cast(places, DType::UInt64) < zeros.size(0), 0);
  Tensors flat = ifElse(
      isPlain, [&] { return putAt(places); },
      [&] { return putAt(checkedIndices(places, zeros.size(0))); });
  Tensor y = reshape(flat.front(), shape);
  Sizes growth;
  for (auto [longer, size] : llvm::zip(wanted, shape))
    growth.push_back(longer - size);
  return padLastAxes(y, 0, Ints(x.rank(), 0), growth);
}

/// The adjoint of taking windows: adds each element of each block to its place in the image.
static Tensor columnsToImage(Node &n) {
  Tensor x = n.input(0);
  requireRank(x, 3, 3);
  Sizes image = n.counts(1);
  Ints block = n.constantInts(2);
  if (image.empty() || image.size() != block.size() ||
      llvm::any_of(join({image, block}), [](const Size &size) { return size.most() < 1; }))
    refuse("the shapes ", toString(image), " and ", toString(block),
           " should be positive, and equally long");
  int64_t rank = std::ssize(image);
  ConvGeometry geometry = readGeometry(n, rank);
  Sizes padded = padShape(image, geometry.low, geometry.high, Ints(rank, 0));
  Tensor places = window(reshape(iota(n.builder(), product(padded)), padded), block,
                         geometry.strides, geometry.dilations);
  Sizes grid = places.shape().take_front(rank);
  Sizes outer{x.size(0), floorDiv(x.size(1), elementCount(block))};
  x = withShape(x, {outer[0], outer[1] * product(block), product(grid)}, "the input");

  // Whole planes are added as vectors, but each takes code of its own.
  constexpr int64_t kMostTaps = 8;
  Tensor y;
  if (llvm::count(geometry.strides, 1) == rank && llvm::count(geometry.dilations, 1) == rank &&
      std::ranges::max(block) <= kMostTaps) {
    x = transpose(reshape(x, join({outer, block, grid})),
                  join({{0, 1}, axisRange(rank + 2, 2 * rank + 2), axisRange(2, rank + 2)}));
    y = overlapAdd(x, join({outer, padded}), geometry.strides, geometry.dilations);
  } else {
    places = transposeMatrices(reshape(places, {product(grid), product(block)}));
    Size count = product(places.shape());
    y = scatter(Combiner::Sum, full(n.builder(), x.dtype(), join({outer, product(padded)}), 0),
                reshape(places, count), reshape(x, join({outer, count})), 2);
  }
  return slice(reshape(y, join({outer, padded})), join({{0, 0}, geometry.low}), Ints(rank + 2, 1),
               join({outer, image}));
}

static Tensor poolNorm(Node &n, llvm::function_ref<Tensor(Tensor)> addUp) {
  int64_t p = n.attr("p", 2);
  if (p < 1)
    refuse("p is ", p, " but should be at least 1");
  return cast(normOf(n.input(0), p, addUp), n.input(0).dtype());
}

static Ints imageAxes(Node &n) { return axisRange(2, n.input(0).rank()); }

void addWindowOperators(OperatorTable &ops) {
  ops.add("Conv", 1, [](Node &n) {
    return addChannelBias(convolve(n, n.input(0), n.input(1)), n.optionalInput(2));
  });
  ops.add("ConvTranspose", 1, convTranspose);
  ops.add("Col2Im", 18, columnsToImage);
  ops.addGraphcore("MultiConv", multiConv);

  ops.add("AveragePool", 1, averagePool);
  ops.add("MaxPool", 1, maxPool);
  ops.add("MaxUnpool", 9, maxUnpool);
  ops.add("LpPool", 2, [](Node &n) {
    PoolWindow window(n);
    return poolNorm(n,
                    [&](Tensor x) { return window.combine(Combiner::Sum, window.padded(x, 0)); });
  });

  ops.add("GlobalAveragePool", 1,
          [](Node &n) { return unsqueeze(mean(n.input(0), imageAxes(n)), imageAxes(n)); });
  ops.add("GlobalMaxPool", 1,
          [](Node &n) { return reduceKeepingAxes(Combiner::Max, n.input(0), imageAxes(n)); });
  ops.markAsNarrow({"MaxPool", "MaxUnpool", "GlobalMaxPool"});
  ops.add("GlobalLpPool", 2, [](Node &n) {
    return poolNorm(n, [&](Tensor x) { return reduceKeepingAxes(Combiner::Sum, x, imageAxes(n)); });
  });
}

} // namespace benday::importing
