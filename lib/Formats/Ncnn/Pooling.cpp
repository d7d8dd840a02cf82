#include "Window.h"

#include <cfloat>

namespace benday::formats::ncnn {

namespace {
enum class PadMode : std::uint8_t { RoundUp, RoundDown, SameOddAtEnd, SameOddAtStart };
} // namespace

/// Windows differ in length, so a short one repeats its last element, with no share in a mean.
static Blob poolAdaptively(Graph &g, const Blob &x, std::int64_t axis, std::int64_t count,
                           bool isMean) {
  if (count == kUnset || count == x.size(axis))
    return x;
  std::int64_t size = listable(x.size(axis));
  std::int64_t longest = (size + listable(count) - 1) / count + (size % count != 0);
  Ints indices;
  std::vector<float> shares;
  for (std::int64_t window = 0; window < count; ++window) {
    std::int64_t start = window * size / count, end = ((window + 1) * size + count - 1) / count;
    for (std::int64_t index = start; index < start + longest; ++index) {
      indices.push_back(std::min(index, end - 1));
      shares.push_back(index < end ? 1 / static_cast<float>(end - start) : 0);
    }
  }
  Sizes shape = x.shape;
  shape[axis] = longest;
  shape.insert(shape.begin() + axis, count);
  Blob windows = reshape(size % count == 0 ? x : take(x, axis, indices), shape);
  if (!isMean || size % count == 0)
    return reduce(isMean ? "ReduceMean" : "ReduceMax", windows, {axis + 1}, false);
  Sizes along{count, longest};
  along.resize(windows.rank() - axis, 1);
  Blob weights = reshape(g.floats(shares), along);
  // No share of an infinity would be NaN.
  windows = map("Where", {map("Equal", {weights, 0.F}), 0.F, windows});
  return reduce("ReduceSum", map("Mul", {windows, weights}), {axis + 1}, false);
}

static Blob poolWindows(Blob x, Window window, PadMode mode, bool isMean, bool countsPads) {
  if (mode >= PadMode::SameOddAtEnd)
    window.padToSame(x, mode == PadMode::SameOddAtEnd);
  bool isPaddedBeyondWindow = false;
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    std::int64_t stride = window.strides[axis], kernel = window.kernel[axis];
    std::int64_t unpadded = kernel - window.low[axis] - window.high[axis];
    if (mode == PadMode::RoundUp && stride > 1 && !x.size(2 + axis).isFixed()) {
      x = withAtLeast(x, 2 + axis, unpadded);
      window.high[axis] += stride - 1;
    } else if (mode == PadMode::RoundUp && stride > 1) {
      std::int64_t room = x.size(2 + axis).fixed() - unpadded;
      // C's remainder, as in ncnn: a window that is longer than the axis may yield two results.
      if (room % stride != 0)
        window.high[axis] += stride - room % stride;
    }
    isPaddedBeyondWindow |= std::max(window.low[axis], window.high[axis]) >= kernel;
  }
  // ONNX has no window that lies wholly in the padding.
  if (isPaddedBeyondWindow && (!isMean || countsPads))
    x = window.takePadding(x, isMean ? 0 : -FLT_MAX);
  Attributes attributes{
      {"kernel_shape", window.kernel}, {"strides", window.strides}, window.padding()};
  if (isMean)
    attributes.emplace_back("count_include_pad", std::int64_t{countsPads});
  return node(isMean ? "AveragePool" : "MaxPool", {x}, window.resultShape(x, x.size(1)),
              attributes);
}

static Formula pooling(Layer &layer, std::int64_t rank) {
  bool isMean = layer.flag(0), isGlobal = layer.flag(4), isAdaptive = layer.flag(7);
  bool hasWindow = !isGlobal && !isAdaptive;
  Window window{.kernel = readSizes(layer, rank, {1, 11, 21}, 0, hasWindow ? 1 : INT32_MIN),
                .strides = readSizes(layer, rank, {2, 12, 22}, 1, hasWindow ? 1 : INT32_MIN),
                .dilations = Ints(rank, 1)};
  readPads(layer, window, {3, 14, 13, 15, 23, 16});
  auto mode = static_cast<PadMode>(layer.choice(5, 4));
  bool countsPads = layer.flag(6);
  Ints counts = readSizes(layer, rank, {8, 18, 28}, 0, kUnset);

  if (isGlobal)
    return layer.unary([=](Graph &, const Blob &x) {
      return reduce(isMean ? "ReduceMean" : "ReduceMax", withRank(x, rank + 1),
                    axisRange(1, rank + 1), false);
    });
  if (isAdaptive) {
    if (std::ranges::any_of(counts,
                            [](std::int64_t count) { return count < 1 && count != kUnset; }))
      refuse("the sizes of its result, ", toString(counts), ", should be positive or -233");
    return layer.unary([=](Graph &g, const Blob &x) {
      Blob y = withRank(x, rank + 1);
      for (std::int64_t axis = 1; axis <= rank; ++axis)
        y = poolAdaptively(g, y, axis, counts[axis - 1], isMean);
      return y;
    });
  }

  bool isSame = mode >= PadMode::SameOddAtEnd;
  auto [least, most] = std::ranges::minmax(window.pads());
  if (isSame ? isMean && !countsPads && most > 0 : least < 0)
    refuse("the pads ", toString(window.pads()), " do not go with its pad mode");
  return layer.unary([=](Graph &, const Blob &x) {
    // ncnn's mean leaves out only the pads that the parameters list, and those of rounding up.
    Blob y = poolWindows(withRank(x, rank + 2), window, mode, isMean, countsPads || isSame);
    return withRank(y, rank + 1);
  });
}

static Formula statisticsPooling(Layer &layer) {
  return layer.unary([hasDeviation = layer.flag(0)](Graph &, const Blob &given) {
    Blob x = withChannels(given);
    Ints axes = axisRange(1, x.rank());
    Blob mean = reduce("ReduceMean", x, axes, false);
    if (!hasDeviation)
      return mean;
    Blob rest = x - perChannel(mean, x);
    return concat({mean, map("Sqrt", {reduce("ReduceMean", rest * rest, axes, false)})}, 0);
  });
}

void addPoolingLayers(LayerTable &layers) {
  layers["Pooling"] = [](Layer &l) { return pooling(l, 2); };
  layers["Pooling1D"] = [](Layer &l) { return pooling(l, 1); };
  layers["Pooling3D"] = [](Layer &l) { return pooling(l, 3); };
  layers["StatisticsPooling"] = statisticsPooling;
}

} // namespace benday::formats::ncnn
