// Resizing images.

#include "Call.h"

#include "benday/Support/Limits.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace benday::formats::tflite {

namespace {

struct Resizing {
  explicit Resizing(Call &call);

  void requireOneMapping() const {
    if (alignsCorners && hasHalfPixels)
      refuse(
          "it has both align_corners and half_pixel_centers; convert the model with one of them");
  }

  /// Of the height and width.
  Sizes target;
  bool alignsCorners, hasHalfPixels;
};

} // namespace

Resizing::Resizing(Call &call)
    : target(listedShape(call, 1)), alignsCorners(call.options.flag("align_corners")),
      hasHalfPixels(call.options.flag("half_pixel_centers")) {
  if (target.size() != 2 || llvm::is_contained(target, 0))
    refuseDamage(text("it cannot resize an image to ", toString(target)));
  requireRank(call.input(0), 4, 4);
}

static Tensor resize(Call &call, const Resizing &resizing, const Tensor &image, const char *mode) {
  resizing.requireOneMapping();
  Tensor x = moveAxis(image, -1, 1);
  std::string mapping = resizing.alignsCorners   ? "align_corners"
                        : resizing.hasHalfPixels ? "half_pixel"
                                                 : "asymmetric";
  std::string rounding = mapping == "asymmetric" ? "floor" : "round_prefer_ceil";
  Tensor y = node("Resize", {x, {}, {}, regroup(call.indices(1), 0, call.input(1).rank(), {2})},
                  {x.size(0), x.size(1), resizing.target[0], resizing.target[1]},
                  {{"axes", Ints{2, 3}},
                   {"mode", std::string(mode)},
                   {"coordinate_transformation_mode", mapping},
                   {"nearest_mode", rounding}});
  return moveAxis(y, 1, -1);
}

static void requireListable(std::int64_t places) {
  if (places > kMostKnownIndices)
    refuse("it would read ", places, " places along one axis, and the limit is ",
           kMostKnownIndices);
}

/// The source of each pixel. LiteRT finds it in float32, and so now and then lands one before the
/// exact one.
static Ints nearestPixels(const Resizing &resizing, std::int64_t from, std::int64_t to) {
  requireListable(to);
  float scale =
      resizing.alignsCorners && to > 1 ? float(from - 1) / float(to - 1) : float(from) / float(to);
  Ints pixels;
  for (std::int64_t index = 0; index < to; ++index) {
    float place = (float(index) + (resizing.hasHalfPixels ? 0.5F : 0.F)) * scale;
    place = resizing.alignsCorners ? std::round(place) : std::floor(place);
    pixels.push_back(std::min(static_cast<std::int64_t>(place), from - 1));
  }
  return pixels;
}

/// Whether each of `from` pixels is repeated equally often.
static bool repeatsEvenly(const Ints &pixels, std::int64_t from) {
  return from > 0 && pixels.size() % from == 0 &&
         llvm::all_of(llvm::enumerate(pixels), [&](auto pixel) {
           return std::cmp_equal(pixel.value(), pixel.index() / (pixels.size() / from));
         });
}

static Tensor resizeNearest(Call &call) {
  Resizing resizing(call);
  Tensor x = call.input(0);
  if (resizing.target.isFixed() && x.shape.slice(1, 2).isFixed()) {
    Ints rows = nearestPixels(resizing, x.size(1).fixed(), resizing.target[0].fixed());
    Ints columns = nearestPixels(resizing, x.size(2).fixed(), resizing.target[1].fixed());
    if (!repeatsEvenly(rows, x.size(1).fixed()) || !repeatsEvenly(columns, x.size(2).fixed()))
      return take(take(x, 1, constantInts(call.graph, rows)), 2, constantInts(call.graph, columns));
    resizing.alignsCorners = false;
    resizing.hasHalfPixels = true;
  }
  // ONNX Runtime lacks it for 16 bits.
  return cast(resize(call, resizing, x.dtype == DType::Int16 ? atLeast32Bits(x) : x, "nearest"),
              x.dtype);
}

/// Interpolates along an axis as LiteRT does for signed integers, at places that are a multiple of
/// 1/1024 apart. Over a long axis, these drift far from the exact ones.
static Tensor interpolateInFixedPoint(const Resizing &resizing, const Tensor &x,
                                      std::int64_t axis) {
  constexpr std::int64_t kOne = 1024;
  std::int64_t from = x.size(axis).fixed(), to = resizing.target[axis - 1].fixed();
  requireListable(to);
  std::int64_t ends = resizing.alignsCorners && to > 1;
  std::int64_t step = (kOne * (from - ends) + (to - ends) / 2) / (to - ends);
  Ints lower, upper;
  std::vector<float> shares;
  for (std::int64_t index = 0; index < to; ++index) {
    std::int64_t place = index * step + (resizing.hasHalfPixels ? step / 2 - kOne / 2 : 0);
    place = std::clamp<std::int64_t>(place, 0, (from - 1) * kOne);
    lower.push_back(place / kOne);
    upper.push_back((place + kOne - 1) / kOne);
    shares.push_back(static_cast<float>(place % kOne) / kOne);
  }
  auto pixels = [&](const Ints &places) {
    return cast(take(x, axis, constantInts(*x.graph, places)), DType::Float32);
  };
  Tensor first = pixels(lower);
  Tensor share = constant(*x.graph, Array::copyOf(DType::Float32, {to}, shares.data()));
  return first + (pixels(upper) - first) * alongAxes(share, {axis}, x.rank());
}

/// Integers keep their meaning, so their scale plays no part.
static Tensor resizeBilinear(Call &call) {
  Resizing resizing(call);
  resizing.requireOneMapping();
  Tensor x = call.input(0);
  if (isFloat(x.dtype))
    return resize(call, resizing, call.real(0), "linear");
  Sizes image = x.shape.slice(1, 2);
  bool isFixedPoint = infoOf(x.dtype).kind == 'i' && resizing.target.isFixed() && image.isFixed() &&
                      countOf(image) != 0;
  Tensor y = isFixedPoint
                 ? interpolateInFixedPoint(resizing, interpolateInFixedPoint(resizing, x, 1), 2)
                 : resize(call, resizing, cast(x, DType::Float32), "linear");
  return cast(map("Round", {y}), x.dtype);
}

void addResizingOperators(OperatorTable &ops) {
  ops.add("RESIZE_BILINEAR", resizeBilinear);
  ops.add("RESIZE_NEAREST_NEIGHBOR", resizeNearest);
}

} // namespace benday::formats::tflite
