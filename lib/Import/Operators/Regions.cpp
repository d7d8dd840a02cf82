// Pooling over regions of interest. Both operators work on rows, then on columns.

#include "Operators.h"

namespace benday::importing {

namespace {

/// The elements that each bin reads along one axis: [regions, bins, taps].
struct Taps {
  Tensor indices;
  /// What a read element counts as, given the shape to view [regions, bins, taps] in.
  std::function<Tensor(Tensor elements, const Sizes &shape)> weigh;
};

} // namespace

/// [regions, channels, bins of rows, bins of columns], from the images that `batch` names.
static Tensor poolTaps(Combiner combiner, Tensor x, Tensor batch, const Taps &rows,
                       const Taps &columns) {
  Size channels = x.size(1), height = x.size(2), width = x.size(3);
  Tensor allRows = reshape(moveAxis(x, 1, 0), {channels, product({x.size(0), height}), width});
  Tensor first = alongAxis(checkedIndices(batch, x.size(0)), 0, 3) * height;
  Tensor read = take(allRows, first + rows.indices, 1);
  Tensor bands = reduce(combiner, rows.weigh(read, join({rows.indices.shape(), 1})), 3);

  Sizes view = join({{batch.size(0), 1}, columns.indices.shape().drop_front()});
  Sizes shape = join({bands.shape().drop_back(), columns.indices.shape().drop_front()});
  read = gather(unsqueeze(bands, 3), broadcast(reshape(columns.indices, view), shape), 4);
  return moveAxis(reduce(combiner, columns.weigh(read, view), 4), 0, 1);
}

/// Checks the images, and gives the regions, which have `count` numbers each.
static Tensor readRegions(Node &n, int64_t count) {
  requireRank(n.input(0), 4, 4);
  return detach(withShape(n.input(1), {n.input(1).size(0), count}, "the input \"rois\""));
}

/// The greatest of `counts`, up to `most`, so that a call pays only for its own largest region.
static Size greatestOf(Node &n, Tensor counts, const Size &most) {
  if (!n.mayBecomeSymbol(counts) || most.least() < 1)
    return most;
  counts = cast(select(counts < most, counts, most), DType::Int64);
  Tensor greatest = max(reduce(Combiner::Max, counts, axisRange(0, counts.rank())), 1);
  return larger(defineSize(greatest, n.makeSymbol(most)), 1);
}

/// Two taps for each sample of a bilinear interpolation. `start` and `length` are [regions, 1, 1].
static Taps bilinearTaps(Node &n, Tensor start, Tensor length, int64_t bins, const Size &size,
                         int64_t samples, bool isMean) {
  auto indices = [&](const Size &count) { return iota(start.builder(), count); };
  Tensor binSize = length / bins;
  Tensor count = samples > 0 ? fullLike(length, samples) : max(-floor(-binSize), 1);
  Tensor spacing = binSize / count;
  Tensor origin = start + unsqueeze(cast(indices(bins), start.dtype()), 1) * binSize;
  // The count may be any number, but then samples lie over half an element apart. So few of them
  // meet the image, and the taps start just before it.
  Tensor tap = indices(2 * (samples > 0 ? Size(samples) : greatestOf(n, count, 2 * size + 6)));
  Tensor sample = cast(tap / 2, start.dtype());
  if (samples == 0)
    sample = sample + select(count > 1, clamp(floor((-1 - origin) / spacing) - 1, 0, count - 1), 0);
  Tensor place = origin + (min(sample, count - 1) + 0.5) * spacing;

  Tensor inside = clamp(place, 0, size - 1);
  Tensor below = floor(inside);
  Tensor weights = select(equal(tap % 2, 0), 1 - (inside - below), inside - below);
  weights = select((place < -1) | (place > size), 0, weights);
  // The taps beyond the count repeat the last sample, which does not change a maximum.
  if (isMean)
    weights = select(sample < count, weights / count, 0);
  return {clamp(cast(below, DType::Int64) + tap % 2, 0, size - 1),
          [weights](Tensor x, const Sizes &shape) {
            return weighted(x, cast(reshape(weights, shape), x.dtype()));
          }};
}

static Tensor roiAlign(Node &n) {
  Tensor corners = readRegions(n, 4) * n.attr("spatial_scale", 1.0);
  Tensor x = n.input(0);
  auto combiner = n.choice<Combiner>("mode", {{"avg", Combiner::Sum}, {"max", Combiner::Max}});
  bool isCentred =
      n.opset() >= 16 && n.choice<bool>("coordinate_transformation_mode",
                                        {{"half_pixel", true}, {"output_half_pixel", false}});
  int64_t samples = n.attr("sampling_ratio", 0);
  auto taps = [&](int64_t corner, llvm::StringRef attribute, const Size &size) {
    int64_t bins = n.attr(attribute, 1);
    if (bins < 1 || samples < 0 || samples > INT32_MAX)
      refuse(attribute.str(), " should be positive, and sampling_ratio not negative");
    Tensor start = alongAxis(pick(corners, 1, corner), 0, 3);
    Tensor length = alongAxis(pick(corners, 1, corner + 2), 0, 3) - start;
    return bilinearTaps(n, isCentred ? start - 0.5 : start, isCentred ? length : max(length, 1),
                        bins, size, samples, combiner == Combiner::Sum);
  };
  Taps rows = taps(1, "output_height", x.size(2));
  Taps columns = taps(0, "output_width", x.size(3));
  Tensor batch = integerVector(n.input(2), corners.size(0), "the input \"batch_indices\"");
  return poolTaps(combiner, x, batch, rows, columns);
}

static Tensor maxRoiPool(Node &n) {
  Tensor regions = readRegions(n, 5);
  Tensor x = n.input(0);
  Tensor corners = cast(roundHalfAway(regions * n.attr("spatial_scale", 1.0)), DType::Int64);
  auto bins = n.attr<Ints>("pooled_shape");
  if (bins.size() != 2 || std::min(bins[0], bins[1]) < 1)
    refuse("the pooled_shape ", toString(bins), " should be two positive numbers");

  auto taps = [&](int64_t corner, int64_t count, const Size &size, Tensor &isFilled) {
    Tensor start = alongAxis(pick(corners, 1, corner), 0, 3);
    Tensor length = max(alongAxis(pick(corners, 1, corner + 2), 0, 3) - start + 1, 1);
    Tensor bin = unsqueeze(iota(n.builder(), count), 1);
    Tensor first = max(start + bin * length / count, 0);
    Tensor end = min(start + ((bin + 1) * length + (count - 1)) / count, size);
    isFilled = squeeze(first < end, 2);
    // The taps beyond the end repeat the last element, which does not change a maximum.
    Tensor places = min(first + iota(n.builder(), greatestOf(n, end - first, size)), end - 1);
    return Taps{clamp(places, 0, size - 1), [](Tensor read, const Sizes &) { return read; }};
  };
  Tensor hasRows, hasColumns;
  Taps rows = taps(2, bins[0], x.size(2), hasRows),
       columns = taps(1, bins[1], x.size(3), hasColumns);
  Tensor y = poolTaps(Combiner::Max, x, cast(pick(regions, 1, 0), DType::Int64), rows, columns);
  return select(unsqueeze(hasRows, {1, 3}) & unsqueeze(hasColumns, {1, 2}), y, 0);
}

void addRegionOperators(OperatorTable &ops) {
  ops.add("RoiAlign", 10, roiAlign);
  ops.add("MaxRoiPool", 1, maxRoiPool);
}

} // namespace benday::importing
