// Resize and Upsample, one axis at a time, with every index and weight worked out here.

#include "Operators.h"

#include "benday/Support/Limits.h"

namespace benday::importing {

namespace {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };
enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up, Legacy };
enum class Mapping : uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PyTorchHalfPixel,
  TensorFlowHalfPixel,
  AlignCorners,
  Asymmetric,
  Crop,
};

struct ResizeMethod {
  Author author = Author::Onnx;
  Interpolation interpolation = Interpolation::Nearest;
  Mapping mapping = Mapping::Asymmetric;
  Rounding rounding = Rounding::Legacy;
  double cubicA = -0.75;
  double extrapolation = 0;
  bool antialias = false;
  bool excludeOutside = false;
};

struct ResizedAxis {
  int64_t axis, from, to;
  double scale;
  /// The region of interest, as fractions of the axis.
  double first = 0, last = 1;
};

} // namespace

static ResizeMethod readResizeMethod(Node &n) {
  ResizeMethod method{.author = n.author()};
  method.interpolation = n.choice<Interpolation>("mode", {{"nearest", Interpolation::Nearest},
                                                          {"linear", Interpolation::Linear},
                                                          {"bilinear", Interpolation::Linear},
                                                          {"cubic", Interpolation::Cubic}});
  if (n.opset() < 11)
    return method;
  method.mapping = n.choice<Mapping>("coordinate_transformation_mode",
                                     {{"half_pixel", Mapping::HalfPixel},
                                      {"half_pixel_symmetric", Mapping::HalfPixelSymmetric},
                                      {"pytorch_half_pixel", Mapping::PyTorchHalfPixel},
                                      {"tf_half_pixel_for_nn", Mapping::TensorFlowHalfPixel},
                                      {"align_corners", Mapping::AlignCorners},
                                      {"asymmetric", Mapping::Asymmetric},
                                      {"tf_crop_and_resize", Mapping::Crop}});
  method.rounding = n.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::HalfDown},
                                                        {"round_prefer_ceil", Rounding::HalfUp},
                                                        {"floor", Rounding::Down},
                                                        {"ceil", Rounding::Up}});
  method.cubicA = n.attr("cubic_coeff_a", -0.75);
  method.extrapolation = n.attr("extrapolation_value", 0.0);
  method.antialias = n.attr("antialias", 0);
  method.excludeOutside = n.attr("exclude_outside", 0);
  return method;
}

/// Where in the input the result's element `index` lies.
static double sourcePlace(const ResizeMethod &method, const ResizedAxis &axis, int64_t index) {
  auto i = static_cast<double>(index);
  auto from = static_cast<double>(axis.from);
  auto to = static_cast<double>(axis.to);
  double width = from * axis.scale;
  double halfPixel = (i + 0.5) / axis.scale - 0.5;
  // Where a scale gives a fractional length, ONNX's evaluator alone aligns the corners of that.
  double lastIndex = (method.author == Author::Onnx ? width : to) - 1;
  switch (method.mapping) {
  case Mapping::HalfPixel:
    return halfPixel;
  case Mapping::HalfPixelSymmetric:
    return halfPixel + from / 2 * (1 - to / width);
  case Mapping::PyTorchHalfPixel:
    return axis.to > 1 ? halfPixel : 0;
  case Mapping::TensorFlowHalfPixel:
    return halfPixel + 0.5;
  case Mapping::AlignCorners:
    return axis.to > 1 ? i * (from - 1) / lastIndex : 0;
  case Mapping::Asymmetric:
    return i / axis.scale;
  case Mapping::Crop:
    return (axis.first + (axis.last - axis.first) * (axis.to > 1 ? i / lastIndex : 0.5)) *
           (from - 1);
  }
  llvm_unreachable("covered switch");
}

static double nearestPlace(Rounding rounding, double place, double scale) {
  switch (rounding) {
  case Rounding::HalfDown:
    return std::ceil(place - 0.5);
  case Rounding::HalfUp:
    return std::floor(place + 0.5);
  case Rounding::Down:
    return std::floor(place);
  case Rounding::Up:
    return std::ceil(place);
  case Rounding::Legacy:
    return scale < 1 ? std::ceil(place) : std::floor(place);
  }
  llvm_unreachable("covered switch");
}

/// The pixel that a framework takes, in the modes that round down the place of a pixel's start or
/// centre. They work in float32, so they may land just below a whole number. PyTorch multiplies by
/// the inverse of the scale, and ONNX Runtime divides. Null if the exact pixel is as good a choice.
static std::optional<double> pixelInFloat32(const ResizeMethod &method, const ResizedAxis &axis,
                                            int64_t index) {
  auto is = [&](Mapping mapping, Rounding rounding) {
    return method.mapping == mapping && method.rounding == rounding;
  };
  bool takesStart = is(Mapping::Asymmetric, Rounding::Down) ||
                    (is(Mapping::Asymmetric, Rounding::Legacy) && axis.scale >= 1);
  bool takesCentre =
      is(Mapping::HalfPixel, Rounding::HalfUp) || is(Mapping::TensorFlowHalfPixel, Rounding::Down);
  if (!takesStart && !takesCentre)
    return std::nullopt;
  float place = static_cast<float>(index) + (takesCentre ? 0.5F : 0);
  float byProduct = std::floor(place * static_cast<float>(1 / axis.scale));
  float byQuotient = std::floor(place / static_cast<float>(axis.scale));
  if (method.author == Author::PyTorch || byProduct == byQuotient)
    return byProduct;
  return std::nullopt;
}

static double filterWeight(const ResizeMethod &method, double distance) {
  double d = std::abs(distance);
  double a = method.cubicA;
  if (method.interpolation == Interpolation::Linear)
    return std::max(1 - d, 0.0);
  if (d <= 1)
    return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static int64_t clampedIndex(double place, const ResizedAxis &axis) {
  return static_cast<int64_t>(std::clamp(place, 0.0, static_cast<double>(axis.from - 1)));
}

/// By how much the filter's argument shrinks, which widens it.
static double squeezeOf(const ResizeMethod &method, const ResizedAxis &axis) {
  return method.antialias ? std::min(axis.scale, 1.0) : 1;
}

/// How many elements of the input make one of the result.
static double tapsOf(const ResizeMethod &method, const ResizedAxis &axis) {
  if (method.interpolation == Interpolation::Nearest)
    return 1;
  double reach = method.interpolation == Interpolation::Cubic ? 2 : 1;
  return 2 * std::ceil(reach / squeezeOf(method, axis));
}

/// A weighted sum of the elements around each of `places`.
static Tensor interpolate(Node &n, Tensor x, const ResizeMethod &method, const ResizedAxis &axis,
                          ArrayRef<double> places) {
  double squeeze = squeezeOf(method, axis);
  auto taps = static_cast<int64_t>(tapsOf(method, axis));
  // Both are [taps, to].
  Ints indices(taps * axis.to);
  SmallVector<double> weights(indices.size());
  for (auto [index, place] : llvm::enumerate(places)) {
    double total = 0, source = std::floor(place) - static_cast<double>(taps) / 2 + 1;
    for (size_t at = index; at < indices.size(); at += axis.to, ++source) {
      indices[at] = clampedIndex(source, axis);
      bool isExcluded = method.excludeOutside && static_cast<double>(indices[at]) != source;
      total += weights[at] = isExcluded ? 0 : filterWeight(method, (source - place) * squeeze);
    }
    for (size_t at = index; at < indices.size(); at += axis.to)
      weights[at] /= total == 0 ? 1 : total;
  }

  auto pixels = [&](size_t first, size_t count) {
    return takeKnown(n, x, IntsRef(indices).slice(first, count), axis.axis);
  };
  auto shares = [&](size_t first, size_t count) {
    return alongAxis(n.makeVector(ArrayRef(weights).slice(first, count), x.dtype()), axis.axis,
                     x.rank());
  };
  // Few taps are often views. Many are one gather, so that the code does not grow with them.
  constexpr int64_t kMostSeparateTaps = 4;
  if (taps > kMostSeparateTaps) {
    // Some of these taps lie beyond the filter's reach.
    Tensor terms = weighted(pixels(0, indices.size()), shares(0, indices.size()));
    Sizes shape = x.shape();
    return sum(reshape(terms, join({shape.take_front(axis.axis),
                                    {taps, axis.to},
                                    shape.drop_front(axis.axis + 1)})),
               axis.axis);
  }
  Tensors terms;
  for (size_t first = 0; first < indices.size(); first += axis.to)
    terms.push_back(pixels(first, axis.to) * shares(first, axis.to));
  return addAll(terms);
}

static Tensor resizeAxis(Node &n, Tensor x, const ResizeMethod &method, const ResizedAxis &axis,
                         Tensor &isOutside) {
  x.size(axis.axis).fixed("resizing an axis");
  if (axis.to == 0)
    return narrow(x, axis.axis, 0, 0);
  // Before the tables are made.
  requireBoundedTensor(x.dtype(), setAxes(x.shape(), axis.axis, axis.to));
  requireFewIndices(static_cast<double>(axis.to) * tapsOf(method, axis));
  if (axis.to < 0 || axis.from == 0)
    refuse("axis ", axis.axis, " cannot be resized from ", axis.from, " to ", axis.to);

  SmallVector<double> places;
  for (int64_t index : llvm::seq(axis.to)) {
    // Rounding errors must not decide on which side of a tie or an edge a place falls.
    double place = sourcePlace(method, axis, index);
    double half = std::round(2 * place) / 2;
    places.push_back(std::abs(place - half) < 1e-9 ? half : place);
  }
  if (method.mapping == Mapping::Crop) {
    Tensor at = alongAxis(n.makeVector(places, DType::Float64), axis.axis, x.rank());
    isOutside = isOutside | (at < 0) | (at > axis.from - 1);
  }
  if (method.interpolation != Interpolation::Nearest)
    return interpolate(n, x, method, axis, places);
  Ints indices = llvm::map_to_vector(llvm::seq(axis.to), [&](int64_t index) {
    double exact = nearestPlace(method.rounding, places[index], axis.scale);
    return clampedIndex(pixelInFloat32(method, axis, index).value_or(exact), axis);
  });
  return takeKnown(n, x, indices, axis.axis);
}

/// Whether `axis`, one of `all`, is copied. A scale that is too near 1 to change the length still
/// moves the places, except where the tools take a short cut: ONNX Runtime if no length changes,
/// and PyTorch always in linear mode and never in cubic mode.
static bool staysAsItIs(const ResizeMethod &method, const ResizedAxis &axis,
                        ArrayRef<ResizedAxis> all) {
  auto keepsLength = [](const ResizedAxis &each) {
    return each.to == each.from && each.first == 0 && each.last == 1;
  };
  if (axis.scale == 1 || !keepsLength(axis))
    return keepsLength(axis);
  if (method.author == Author::PyTorch && method.interpolation != Interpolation::Nearest)
    return method.interpolation == Interpolation::Linear;
  return llvm::all_of(all, keepsLength);
}

static Tensor resizeAxes(Node &n, const ResizeMethod &method, ArrayRef<ResizedAxis> axes) {
  bool interpolates = method.interpolation != Interpolation::Nearest;
  Tensor x = interpolates ? n.input(0) : n.givenInput(0);
  DType dtype = x.dtype();
  if (interpolates && dtype == DType::Bool)
    refuse("bools cannot be interpolated; add a Cast, or use the mode \"nearest\"");
  if (interpolates && !x.isFloat())
    x = cast(x, infoOf(dtype).bits <= 8 ? DType::Float32 : DType::Float64);
  Tensor isOutside = full(n.builder(), DType::Bool, {}, 0);
  for (const ResizedAxis &axis : axes)
    if (!staysAsItIs(method, axis, axes))
      x = resizeAxis(n, x, method, axis, isOutside);
  if (method.mapping == Mapping::Crop)
    x = select(isOutside, method.extrapolation, x);
  return x.dtype() == dtype ? x : nearestInteger(x, dtype);
}

/// The simple fraction that the float32 `scale` stands for, or else `scale`. As it is, 0.2f is a
/// little more than a fifth, and would put every place a little before its pixel.
static double intendedScale(double scale) {
  constexpr int kLargestTerm = 4096;
  for (int term = 1; term <= kLargestTerm; ++term) {
    double fraction = scale < 1 ? term / std::round(term / scale) : std::round(term * scale) / term;
    if (static_cast<float>(fraction) == static_cast<float>(scale))
      return fraction;
  }
  return scale;
}

/// An axis that stays as it is may be left to run time, and any length stands in for it.
static int64_t lengthToResize(const Size &size, bool stays) {
  return stays && !size.isFixed() ? 1 : size.fixed("resizing an axis");
}

static SmallVector<ResizedAxis> axesByScales(Tensor x, IntsRef axes, ArrayRef<double> scales) {
  if (scales.size() != axes.size() ||
      !llvm::all_of(scales, [](double scale) { return scale > 0 && scale < INT32_MAX; }))
    refuse("there should be ", axes.size(), " positive scales");
  SmallVector<ResizedAxis> result;
  for (auto [axis, scale] : llvm::zip(axes, scales)) {
    int64_t from = lengthToResize(x.size(axis), scale == 1);
    // In float32, as exporters mean it: 10 * 0.7f is 7, though the exact product is less.
    int64_t to = scale == 1 ? from : static_cast<int64_t>(float(from) * float(scale));
    result.push_back({normalizeAxis(axis, x.rank()), from, to, intendedScale(scale)});
  }
  return result;
}

static SmallVector<ResizedAxis> axesBySizes(Tensor x, IntsRef axes, const Sizes &sizes,
                                            std::optional<Combiner> commonScale) {
  if (sizes.size() != axes.size())
    refuse("the sizes ", toString(sizes), " should have ", axes.size(), " entries");
  SmallVector<ResizedAxis> result;
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    bool stays = size == x.size(axis) && !commonScale;
    int64_t from = lengthToResize(x.size(axis), stays), to = lengthToResize(size, stays);
    result.push_back(
        {normalizeAxis(axis, x.rank()), from, to, to == from ? 1 : double(to) / double(from)});
  }
  if (!commonScale || result.empty())
    return result;
  auto [least, most] = std::ranges::minmax(result, {}, &ResizedAxis::scale);
  for (ResizedAxis &axis : result) {
    axis.scale = commonScale == Combiner::Min ? least.scale : most.scale;
    axis.to = std::llround(axis.scale * double(axis.from));
  }
  return result;
}

static Tensor resize(Node &n) {
  Tensor x = n.givenInput(0);
  ResizeMethod method = readResizeMethod(n);
  Ints axes = n.attr("axes", axisRange(0, x.rank()));
  normalizeAxes(axes, x.rank());
  auto commonScale = n.choice<std::optional<Combiner>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", Combiner::Min}, {"not_smaller", Combiner::Max}});
  auto isGiven = [&](int64_t input) {
    return n.hasInput(input) && product(n.input(input).shape()) != 0;
  };
  if (isGiven(2) == isGiven(3))
    refuse(R"(exactly one of the inputs "scales" and "sizes" should be given)");
  SmallVector<ResizedAxis> resized = isGiven(2)
                                         ? axesByScales(x, axes, n.constantFloats(2))
                                         : axesBySizes(x, axes, n.constantSizes(3), commonScale);
  if (method.mapping == Mapping::Crop) {
    SmallVector<double> region = n.constantFloats(1);
    if (region.size() != 2 * axes.size() ||
        !llvm::all_of(region, [](double bound) { return std::isfinite(bound); }))
      refuse("the region of interest should have ", 2 * axes.size(), " finite entries");
    for (auto [index, axis] : llvm::enumerate(resized)) {
      axis.first = region[index];
      axis.last = region[index + axes.size()];
    }
  }
  return resizeAxes(n, method, resized);
}

static Tensor upsample(Node &n) {
  Tensor x = n.givenInput(0);
  SmallVector<double> scales =
      n.opset() < 9 ? n.attr<SmallVector<double>>("scales") : n.constantFloats(1);
  return resizeAxes(n, readResizeMethod(n), axesByScales(x, axisRange(0, x.rank()), scales));
}

void addResizeOperators(OperatorTable &ops) {
  ops.add("Upsample", 1, [](Node &n) {
    requireRank(n.input(0), 4, 4);
    SmallVector<double> scales{n.attr<double>("height_scale"), n.attr<double>("width_scale")};
    return resizeAxes(n, readResizeMethod(n), axesByScales(n.input(0), {2, 3}, scales));
  });
  ops.add("Upsample", 7, upsample);
  ops.add("Resize", 10, upsample);
  ops.add("Resize", 11, resize);
}

} // namespace benday::importing
