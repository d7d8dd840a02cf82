// Resize and Upsample, one axis at a time. Every index and weight is worked out here, unless only a
// call tells the sizes or the region.

#include "Resampling.h"

#include "benday/Support/Limits.h"

namespace benday::importing {

namespace {

struct ResizedAxis {
  int64_t axis;
  Size from, to;
  /// Unset where it is the quotient of two sizes that only a call tells.
  std::optional<double> scale;
  /// The region of interest, as fractions of the axis.
  double first = 0, last = 1;
  /// The same as a vector of the two, where only a call tells.
  Tensor region = {};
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

static int64_t clampedIndex(double place, const ResizedAxis &axis) {
  return static_cast<int64_t>(std::clamp(place, 0.0, static_cast<double>(axis.from.fixed() - 1)));
}

/// By how much the filter's argument shrinks, which widens it.
static double squeezeOf(const ResizeMethod &method, const ResizedAxis &axis) {
  if (method.antialias && !axis.scale)
    refuseRunTimeSize("antialiasing");
  return method.antialias ? std::min(*axis.scale, 1.0) : 1;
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
  int64_t to = axis.to.fixed();
  auto taps = static_cast<int64_t>(tapsOf(method, axis));
  // Both are [taps, to].
  Ints indices(taps * to);
  SmallVector<double> weights(indices.size());
  for (auto [index, place] : llvm::enumerate(places)) {
    double total = 0, source = std::floor(place) - static_cast<double>(taps) / 2 + 1;
    for (size_t at = index; at < indices.size(); at += to, ++source) {
      indices[at] = clampedIndex(source, axis);
      bool isExcluded = method.excludeOutside && static_cast<double>(indices[at]) != source;
      total += weights[at] = isExcluded ? 0 : filterWeight(method, (source - place) * squeeze);
    }
    for (size_t at = index; at < indices.size(); at += to)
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
    return sum(
        reshape(terms,
                join({shape.take_front(axis.axis), {taps, to}, shape.drop_front(axis.axis + 1)})),
        axis.axis);
  }
  Tensors terms;
  for (size_t first = 0; first < indices.size(); first += to)
    terms.push_back(pixels(first, to) * shares(first, to));
  return addAll(terms);
}

/// The same as `resizeAxis`, with the places and weights as ops.
static Tensor resizeInCall(Node &n, Tensor x, const ResizeMethod &method, const ResizedAxis &axis,
                           Tensor &isOutside) {
  bool isWhole = axis.scale && *axis.scale == std::floor(*axis.scale) &&
                 method.interpolation == Interpolation::Nearest;
  bool repeats = (method.mapping == Mapping::Asymmetric &&
                  (method.rounding == Rounding::Down || method.rounding == Rounding::Legacy)) ||
                 (method.mapping == Mapping::HalfPixel &&
                  (method.rounding == Rounding::HalfDown || method.rounding == Rounding::HalfUp));
  // With any other factor, the frameworks' float32 strays along a long axis.
  if (isWhole && repeats && llvm::isPowerOf2_64(static_cast<uint64_t>(*axis.scale)))
    return repeatEach(x, axis.axis, static_cast<int64_t>(*axis.scale));

  auto real = [&](const Operand &number) {
    return cast(number.resolve(n.builder(), DType::Float64), DType::Float64);
  };
  Stretching<Tensor> stretching{real(axis.from), real(axis.to),
                                axis.scale ? real(*axis.scale) : real(axis.to) / real(axis.from),
                                real(axis.region ? Operand(pick(axis.region, 0, 0)) : axis.first),
                                real(axis.region ? Operand(pick(axis.region, 0, 1)) : axis.last)};
  Tensor i = real(iota(n.builder(), axis.to)),
         place = snapToHalves(sourcePlace(method, stretching, i));
  // As in `staysAsItIs`. Whether a scale near 1 is skipped depends on the other axes too.
  if (!axis.scale)
    place = select(equal(stretching.from, stretching.to) & equal(stretching.first, 0) &
                       equal(stretching.last, 1),
                   i, place);
  else if (*axis.scale > 1)
    requireAtLeast(n.builder(), axis.to, axis.from + smaller(axis.from, 1),
                   "for the scale to change it");
  auto spread = [&](Tensor values) { return alongAxis(values, axis.axis, x.rank()); };
  if (method.mapping == Mapping::Crop)
    isOutside = isOutside | spread((place < 0) | (place > axis.from - 1));
  auto pixels = [&](Tensor places) {
    return take(x, cast(clamp(places, 0, axis.from - 1), DType::Int64), axis.axis);
  };
  if (method.interpolation == Interpolation::Nearest)
    return pixels(nearestPixel(method, stretching.scale, i, place));

  constexpr double kMostTaps = 16;
  double taps = tapsOf(method, axis);
  if (taps > kMostTaps)
    refuseRunTimeSize("so wide a filter");
  Tensors sources, weights, terms;
  for (int64_t tap : llvm::seq(static_cast<int64_t>(taps))) {
    Tensor source = sources.emplace_back(floor(place) + (static_cast<double>(tap) + 1 - taps / 2));
    Tensor weight = filterWeight(method, (source - place) * squeezeOf(method, axis));
    weights.push_back(
        method.excludeOutside ? select((source < 0) | (source >= axis.from), 0, weight) : weight);
  }
  Tensor total = addAll(weights);
  for (auto [source, weight] : llvm::zip(sources, weights))
    terms.push_back(pixels(source) *
                    spread(cast(weight / select(equal(total, 0), 1, total), x.dtype())));
  return addAll(terms);
}

static Tensor resizeAxis(Node &n, Tensor x, const ResizeMethod &method, const ResizedAxis &axis,
                         Tensor &isOutside) {
  if (axis.to == 0)
    return narrow(x, axis.axis, 0, 0);
  // Before the tables are made.
  requireBoundedTensor(x.dtype(), setAxes(x.shape(), axis.axis, axis.to));
  requireFewIndices(static_cast<double>(axis.to.least()) * tapsOf(method, axis));
  if (axis.to.most() < 0 || axis.from == 0)
    refuse("axis ", axis.axis, " cannot be resized from ", axis.from, " to ", axis.to);
  if (axis.region || !Sizes{axis.from, axis.to}.isFixed())
    return resizeInCall(n, x, method, axis, isOutside);

  int64_t to = axis.to.fixed();
  Stretching<double> stretching{static_cast<double>(axis.from.fixed()), static_cast<double>(to),
                                *axis.scale, axis.first, axis.last};
  SmallVector<double> places;
  for (int64_t index : llvm::seq(to))
    places.push_back(snapToHalves(sourcePlace(method, stretching, static_cast<double>(index))));
  if (method.mapping == Mapping::Crop) {
    Tensor at = alongAxis(n.makeVector(places, DType::Float64), axis.axis, x.rank());
    isOutside = isOutside | (at < 0) | (at > axis.from - 1);
  }
  if (method.interpolation != Interpolation::Nearest)
    return interpolate(n, x, method, axis, places);
  Ints indices = llvm::map_to_vector(llvm::seq(to), [&](int64_t index) {
    return clampedIndex(
        nearestPixel(method, *axis.scale, static_cast<double>(index), places[index]), axis);
  });
  return takeKnown(n, x, indices, axis.axis);
}

/// Whether `axis`, one of `all`, is copied. A scale that is too near 1 to change the length still
/// moves the places, except where the tools take a short cut: ONNX Runtime if no length changes,
/// and PyTorch always in linear mode and never in cubic mode.
static bool staysAsItIs(const ResizeMethod &method, const ResizedAxis &axis,
                        ArrayRef<ResizedAxis> all) {
  auto keepsLength = [](const ResizedAxis &each) {
    return each.to == each.from && each.first == 0 && each.last == 1 && !each.region;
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

/// In float32, as exporters mean it: 10 * 0.7f is 7, though the exact product is less.
static Size scaledLength(Node &n, const Size &from, double scale) {
  if (scale == 1)
    return from;
  if (from.isFixed())
    return static_cast<int64_t>(float(from.fixed()) * float(scale));
  Tensor length = cast(sizeScalar(n.builder(), from), DType::Float32) * scale;
  return n.sizeFromData(cast(length, DType::Int64), from * static_cast<int64_t>(std::ceil(scale)));
}

static SmallVector<ResizedAxis> axesByScales(Node &n, IntsRef axes, ArrayRef<double> scales) {
  Tensor x = n.givenInput(0);
  if (scales.size() != axes.size() ||
      !llvm::all_of(scales, [](double scale) { return scale > 0 && scale < INT32_MAX; }))
    refuse("there should be ", axes.size(), " positive scales");
  SmallVector<ResizedAxis> result;
  for (auto [axis, scale] : llvm::zip(axes, scales))
    result.push_back({normalizeAxis(axis, x.rank()), x.size(axis),
                      scaledLength(n, x.size(axis), scale), intendedScale(scale)});
  return result;
}

static SmallVector<ResizedAxis> axesBySizes(Tensor x, IntsRef axes, const Sizes &sizes,
                                            std::optional<Combiner> commonScale) {
  if (sizes.size() != axes.size())
    refuse("the sizes ", toString(sizes), " should have ", axes.size(), " entries");
  SmallVector<ResizedAxis> result;
  for (auto [axis, to] : llvm::zip(axes, sizes)) {
    Size from = x.size(axis);
    std::optional<Size> factor = exactQuotient(to, from);
    std::optional<double> scale;
    if (commonScale || Sizes{from, to}.isFixed())
      scale = to == from && to.isFixed()
                  ? 1
                  : double(to.fixed("a common scale")) / double(from.fixed("a common scale"));
    else if (factor && factor->isFixed() && factor->fixed() > 0)
      scale = factor->fixed();
    result.push_back({normalizeAxis(axis, x.rank()), from, to, scale});
  }
  if (!commonScale || result.empty())
    return result;
  auto [least, most] = std::ranges::minmax(result, {}, &ResizedAxis::scale);
  for (ResizedAxis &axis : result) {
    axis.scale = commonScale == Combiner::Min ? least.scale : most.scale;
    axis.to = std::llround(*axis.scale * double(axis.from.fixed()));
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
  SmallVector<ResizedAxis> resized = isGiven(2) ? axesByScales(n, axes, n.constantFloats(2))
                                                : axesBySizes(x, axes, n.counts(3), commonScale);
  if (method.mapping == Mapping::Crop && n.input(1).isFloat() && !n.isConstant(n.input(1))) {
    Tensor region = withShape(n.input(1), 2 * axes.size(), "the region of interest");
    check(abs(region) < std::numeric_limits<double>::infinity(),
          "the region of interest should be finite");
    for (auto [index, axis] : llvm::enumerate(resized))
      axis.region = narrow(region, 0, index, 2, std::ssize(axes));
  } else if (method.mapping == Mapping::Crop) {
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
  return resizeAxes(n, readResizeMethod(n), axesByScales(n, axisRange(0, x.rank()), scales));
}

void addResizeOperators(OperatorTable &ops) {
  ops.add("Upsample", 1, [](Node &n) {
    requireRank(n.input(0), 4, 4);
    SmallVector<double> scales{n.attr<double>("height_scale"), n.attr<double>("width_scale")};
    return resizeAxes(n, readResizeMethod(n), axesByScales(n, {2, 3}, scales));
  });
  ops.add("Upsample", 7, upsample);
  ops.add("Resize", 10, upsample);
  ops.add("Resize", 11, resize);
}

} // namespace benday::importing
