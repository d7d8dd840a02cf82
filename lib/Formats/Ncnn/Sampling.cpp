// Layers that read an image at places that another input gives: a grid, or the corners of a region.

#include "Layer.h"

namespace benday::formats::ncnn {

/// Moves each point to its nearest pixel. Halves go up in ncnn, and to the even side in ONNX.
static Blob snappedToPixels(const Blob &grid, const Blob &image, bool alignsCorners) {
  Blob sizes = cast(flip(sizesOf(image, 1, image.rank()), 0), DType::Float32);
  Blob pixels = alignsCorners ? (grid + 1) / 2 * (sizes - 1) : ((grid + 1) * sizes - 1) / 2;
  pixels = map("Floor", {pixels + 0.5});
  return (alignsCorners ? 2 * pixels / map("Max", {sizes - 1, 1}) : (2 * pixels + 1) / sizes) - 1;
}

static Formula gridSample(Layer &layer) {
  std::string mode = std::array{"", "linear", "nearest", "cubic"}[layer.choice(0, 4, 1)];
  std::string padding = std::array{"", "zeros", "border", "reflection"}[layer.choice(1, 4, 1)];
  if (mode.empty() || padding.empty())
    refuse("parameters 0 and 1 should be from 1 to 3");
  bool alignsCorners = layer.flag(2), hasCoordinatesFirst = layer.flag(3);
  return layer.merging(2, 2, [=](Graph &, const Blobs &in) {
    const Blob &x = in[0];
    requireRank(x, 3, mode == "cubic" ? 3 : 4);
    requireRank(in[1], x.rank(), x.rank());
    Blob grid = hasCoordinatesFirst ? moveAxis(in[1], 0, -1) : in[1];
    if (grid.size(-1).fixed() != x.rank() - 1)
      refuse("its grid ", toString(in[1].shape), " should have points of ", x.rank() - 1,
             " coordinates");
    if (mode == "nearest")
      grid = snappedToPixels(grid, x, alignsCorners);
    Sizes shape = grid.shape.drop_back();
    shape.insert(shape.begin(), {1, x.size(0)});
    Attributes attributes{
        {"mode", mode}, {"padding_mode", padding}, {"align_corners", std::int64_t{alignsCorners}}};
    return squeeze(node("GridSample", {unsqueeze(x, {0}), unsqueeze(grid, {0})}, shape, attributes),
                   {0});
  });
}

/// Left, top, right and bottom. Of a list of boxes, ncnn takes the first.
static Blob firstRegion(Graph &g, const Blob &boxes) {
  if (countOf(boxes.shape).isFixed() && countOf(boxes.shape).fixed() < 4)
    refuse("its region ", toString(boxes.shape), " should have 4 coordinates");
  return take(node("Reshape", {boxes, g.ints({-1})}, countOf(boxes.shape)), 0, {0, 1, 2, 3});
}

static Blob numbersUpTo(const Size &count, const Blob &lender) {
  return cast(countUpTo(count, {lender}), DType::Float32);
}

namespace {
/// A region's extent along one axis of an image, cut into bins.
struct Bins {
  /// `axis` is 1 for the rows of [c, h, w], and 2 for the columns.
  Bins(const Blob &x, std::int64_t axis, const Blob &corners, std::int64_t count, float leastLength)
      : pixels(numbersUpTo(x.size(axis), x)),
        limit(cast(sizesOf(x, axis, axis + 1), DType::Float32)) {
    Blob first = pick(corners, 0, 2 - axis), last = pick(corners, 0, 4 - axis);
    length = map("Max", {last - first, leastLength}) / static_cast<double>(count);
    Blob numbers = unsqueeze(numbersUpTo(listable(count), x), {1});
    starts = first + numbers * length;
    ends = first + (numbers + 1) * length;
  }

  Blob clamped(const Blob &places) const { return map("Min", {map("Max", {places, 0}), limit}); }

  Blob pixels, limit, length;
  /// Columns, with a row for each bin.
  Blob starts, ends;
};
} // namespace

/// The share of each pixel in the mean of each bin, as [bins, pixels].
static Blob sharesOfWholePixels(const Bins &bins) {
  Blob starts = bins.clamped(map("Floor", {bins.starts}));
  Blob ends = bins.clamped(map("Ceil", {bins.ends}));
  Blob isInside = map(
      "And", {compare("GreaterOrEqual", bins.pixels, starts), compare("Less", bins.pixels, ends)});
  return where(isInside, 1 / map("Max", {ends - starts, 1}), 0);
}

/// The same for interpolated samples. Where `count` is 0, a bin has one for each of its pixels.
static Blob sharesOfSamples(const Bins &bins, std::int64_t count) {
  Blob starts = bins.clamped(bins.starts), lengths = bins.clamped(bins.ends) - starts;
  Operand counts =
      count > 0 ? Operand(static_cast<double>(count)) : map("Max", {map("Ceil", {lengths}), 1});
  Blob samples = count > 0 ? numbersUpTo(listable(count), starts) : bins.pixels;
  Blob places = map("Min", {starts + (samples + 0.5) * bins.length / counts, bins.limit - 1});
  Blob isUsed = map("And", {compare("Less", samples, counts), compare("Greater", lengths, 0)});
  Blob nearness = map("Relu", {1 - map("Abs", {unsqueeze(places, {2}) - bins.pixels})});
  return reduce("ReduceSum", where(unsqueeze(isUsed, {2}), nearness, 0), {1}, false) / counts;
}

static Formula regionPooling(Layer &layer) {
  Ints size{layer.size(1), layer.size(0)};
  return layer.merging(2, 2, [=, factor = layer.real(2, 1)](Graph &g, const Blobs &in) {
    Blob x = withRank(withRank(in[0], 3), 4);
    Blob region = withRank(concat({g.floats({0}), firstRegion(g, in[1])}, 0), 2);
    return withRank(node("MaxRoiPool", {x, region}, {1, x.size(1), size[0], size[1]},
                         {{"pooled_shape", size}, {"spatial_scale", factor}}),
                    3);
  });
}

static Formula regionAlign(Layer &layer) {
  std::int64_t height = layer.size(1), width = layer.size(0);
  std::int64_t samples = std::max<std::int64_t>(layer.integer(3), 0);
  float factor = layer.real(2, 1);
  bool isAligned = layer.flag(4), followsDetectron = layer.flag(5);
  return layer.merging(2, 2, [=](Graph &g, const Blobs &in) {
    Blob x = withRank(in[0], 3), region = firstRegion(g, in[1]);
    if (followsDetectron) {
      Attributes attributes{
          {"output_height", height},
          {"output_width", width},
          {"sampling_ratio", samples},
          {"spatial_scale", factor},
          {"coordinate_transformation_mode", isAligned ? "half_pixel" : "output_half_pixel"}};
      return withRank(node("RoiAlign", {withRank(x, 4), withRank(region, 2), g.ints({0})},
                           {1, x.size(0), height, width}, attributes),
                      3);
    }
    Blob corners = region * factor - (isAligned ? 0.5 : 0);
    Blob rows = sharesOfSamples({x, 1, corners, height, isAligned ? 0.F : 1.F}, samples);
    Blob columns = sharesOfSamples({x, 2, corners, width, isAligned ? 0.F : 1.F}, samples);
    return product(product(rows, x), moveAxis(columns, 0, 1));
  });
}

/// Each bin takes its mean in channels of its own.
static Formula positionSensitivePooling(Layer &layer) {
  std::int64_t height = layer.size(1, 7), width = layer.size(0, 7), outputs = layer.size(3);
  return layer.merging(2, 2, [=, factor = layer.real(2, 0.0625F)](Graph &g, const Blobs &in) {
    Blob x = withRank(in[0], 3);
    requireShape(x, {countOf({outputs, height, width}), x.size(1), x.size(2)}, "its input");
    Blob region = firstRegion(g, in[1]) + g.floats({0, 0, 1, 1});
    Blob corners = map("Sign", {region}) * map("Floor", {map("Abs", {region}) + 0.5}) * factor;
    Blob rows = sharesOfWholePixels({x, 1, corners, height, 0.1F});
    Blob columns = sharesOfWholePixels({x, 2, corners, width, 0.1F});
    Blob planes = reshape(x, {outputs, height, width, x.size(1), x.size(2)});
    return einsum(einsum(planes, "cijyx", columns, "jx", "cijy"), "cijy", rows, "iy", "cij");
  });
}

void addSamplingLayers(LayerTable &layers) {
  layers["GridSample"] = gridSample;
  layers["ROIPooling"] = regionPooling;
  layers["ROIAlign"] = regionAlign;
  layers["PSROIPooling"] = positionSensitivePooling;
}

} // namespace benday::formats::ncnn
