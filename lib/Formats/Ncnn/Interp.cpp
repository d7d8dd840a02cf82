#include "Expression.h"
#include "Layer.h"

#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace benday::formats::ncnn {

namespace {

/// Each pair is for h and w.
struct Resizing {
  explicit Resizing(Layer &layer);

  Sizes sizesFor(const Blobs &in) const;
  bool usesScale(std::int64_t axis) const;
  /// In these two, `x` has four axes, each of `axes` is 0 for h or 1 for w, and `in` lends sizes.
  Blob takeNearest(Graph &g, Blob x, const Ints &axes, const Sizes &to, const Blobs &in) const;
  Blob interpolate(Graph &g, const Blob &x, const Ints &axes, const Sizes &to,
                   const Blobs &in) const;
  Blob operator()(Graph &g, const Blobs &in) const;

  enum Mode : std::uint8_t { Nearest = 1, Linear, Cubic } mode;
  std::array<float, 2> scales;
  Ints sizes;
  bool borrowsSizes;
  bool alignsCorners;
  Expression expression;
};

Resizing::Resizing(Layer &layer)
    : mode(static_cast<Mode>(layer.choice(0, 4))), scales{layer.real(1, 1), layer.real(2, 1)},
      sizes{layer.size(3, 0, 0), layer.size(4, 0, 0)}, borrowsSizes(layer.flag(5)),
      alignsCorners(layer.flag(6)), expression(layer.string(9), layer.inputCount()) {
  if (mode < Nearest)
    refuse("parameter 0 should be 1, 2 or 3, for nearest, bilinear or bicubic");
}

static bool isSmallWhole(float scale) {
  return scale >= 1 && scale <= 64 && scale == std::floor(scale);
}

Sizes Resizing::sizesFor(const Blobs &in) const {
  // The elements of a vector are channels of one pixel each.
  Sizes from = in[0].rank() == 1 ? Sizes{1, 1} : in[0].shape.take_back(2);
  if (expression) {
    Sizes given = expression.evaluate(in);
    if (given.size() > 2)
      refuse("its expression should give w, or w and h");
    return {given.size() == 2 ? given[1] : from[0], given[0]};
  }
  if (borrowsSizes)
    return {namedSize(in[1], 'h'), namedSize(in[1], 'w')};
  if (sizes[0] != 0 && sizes[1] != 0)
    return sizes;
  for (std::size_t axis : {0, 1}) {
    if (scales[axis] == 1)
      continue;
    if (!from[axis].isFixed() && isSmallWhole(scales[axis])) {
      from[axis] *= static_cast<std::int64_t>(scales[axis]);
      continue;
    }
    float size = static_cast<float>(from[axis].fixed()) * scales[axis];
    from[axis] = static_cast<std::int64_t>(size > 0 ? std::min(size, 0x1p31F) : 0);
  }
  return from;
}

/// Where the size was rounded, the scale is not the ratio of the sizes.
bool Resizing::usesScale(std::int64_t axis) const {
  return sizes[axis] == 0 && !expression && !borrowsSizes;
}

/// ncnn's float32 arithmetic for the indices, as nodes. Without a `step` it is the ratio of the
/// sizes.
static Blob nearestInCall(const Blob &x, std::int64_t axis, const Size &to,
                          std::optional<float> step, const Blobs &lenders) {
  Blob from = sizesOf(x, axis, axis + 1), length = sizeVector(to, lenders);
  Blob steps =
      step ? scalar(*x.graph, *step) : cast(from, DType::Float32) / cast(length, DType::Float32);
  Blob places = node(
      "Range",
      {scalar(*x.graph, 0, DType::Int64), squeeze(length, {0}), scalar(*x.graph, 1, DType::Int64)},
      to);
  Blob indices = map("Min", {cast(cast(places, DType::Float32) * steps, DType::Int64), from - 1.0});
  Sizes shape = x.shape;
  shape[axis] = to;
  return node("Gather", {x, indices}, shape, {{"axis", axis}});
}

Blob Resizing::takeNearest(Graph &g, Blob x, const Ints &axes, const Sizes &to,
                           const Blobs &in) const {
  // Which neighbour is taken hangs on ncnn's float32 arithmetic, so the indices are spelled out.
  for (std::int64_t axis : axes) {
    if (!Sizes{x.size(2 + axis), to[axis]}.isFixed()) {
      Size factor = exactQuotient(to[axis], x.size(2 + axis)).value_or(0);
      Sizes shape = x.shape;
      shape[2 + axis] = to[axis];
      // float32 is exact for a power of 2, which then just repeats the pixels.
      if (factor.isFixed() && llvm::isPowerOf2_64(factor.fixed()))
        x = node("Resize", {x, Blob(), g.floats({static_cast<float>(factor.fixed())})}, shape,
                 {{"axes", Ints{2 + axis}},
                  {"coordinate_transformation_mode", "asymmetric"},
                  {"nearest_mode", "floor"}});
      else
        x = nearestInCall(x, 2 + axis, to[axis],
                          usesScale(axis) ? std::optional(1 / scales[axis]) : std::nullopt, in);
      continue;
    }
    std::int64_t from = x.size(2 + axis).fixed(), length = to[axis].fixed();
    float step =
        usesScale(axis) ? 1 / scales[axis] : static_cast<float>(from) / static_cast<float>(length);
    Ints indices;
    for (std::int64_t index = 0; index < length; ++index)
      indices.push_back(
          std::min(static_cast<std::int64_t>(static_cast<float>(index) * step), from - 1));
    x = take(x, 2 + axis, indices);
  }
  return x;
}

/// The ratio of two sizes, as a scale that does give the second.
static float scaleBetween(std::int64_t from, std::int64_t to) {
  float scale = static_cast<float>(to) / static_cast<float>(from);
  return static_cast<float>(from) * scale < static_cast<float>(to) ? std::nextafter(scale, INFINITY)
                                                                   : scale;
}

/// One node for both axes, since a Resize that changes no length is a copy, whatever its scale.
Blob Resizing::interpolate(Graph &g, const Blob &x, const Ints &axes, const Sizes &to,
                           const Blobs &in) const {
  Ints changed = axes;
  std::erase_if(changed,
                [&](std::int64_t axis) { return mode == Linear && to[axis] == x.size(2 + axis); });
  bool needsScales = !alignsCorners && std::ranges::any_of(changed, [&](std::int64_t axis) {
    return usesScale(axis);
  });
  Sizes shape = x.shape, lengths;
  Ints resized;
  std::vector<float> factors;
  for (std::int64_t axis : changed) {
    resized.push_back(2 + axis);
    lengths.push_back(to[axis]);
    shape[2 + axis] = to[axis];
    if (needsScales)
      factors.push_back(usesScale(axis) ? scales[axis]
                                        : scaleBetween(x.size(2 + axis).fixed(), to[axis].fixed()));
  }
  return node("Resize",
              {x, Blob(), needsScales ? g.floats(factors) : Blob(),
               needsScales ? Blob() : sizeVector(lengths, in)},
              shape,
              {{"axes", resized},
               {"mode", mode == Linear ? "linear" : "cubic"},
               {"coordinate_transformation_mode", alignsCorners ? "align_corners" : "half_pixel"}});
}

Blob Resizing::operator()(Graph &g, const Blobs &in) const {
  const Blob &x = in[0];
  Sizes to = sizesFor(in);
  if (x.rank() == 1) {
    Sizes shape{x.size(0), to[0], to[1]};
    return node("Expand", {reshape(x, {shape[0], 1, 1}), sizeVector(shape, in)}, shape);
  }
  bool keepsHeight = x.rank() == 2;
  if (to[1] == x.size(-1) && (keepsHeight || to[0] == x.size(-2)))
    return x;
  Ints axes = keepsHeight ? Ints{1} : Ints{0, 1};
  for (std::int64_t axis : axes)
    if (to[axis].isFixed() && listable(to[axis]) < 1)
      refuse("it would resize ", toString(x.shape), " to ", toString(to), ", which is empty");
  Blob y = withRank(x, 4);
  Sizes lengths{keepsHeight ? 1 : to[0], to[1]};
  y = mode == Nearest ? takeNearest(g, y, axes, lengths, in) : interpolate(g, y, axes, lengths, in);
  return withRank(y, x.rank());
}

} // namespace

void addInterpLayer(LayerTable &layers) {
  layers["Interp"] = [](Layer &l) {
    Resizing resizing(l);
    std::size_t count = resizing.borrowsSizes ? 2 : 1;
    return resizing.expression ? l.merging(1, Layer::kAny, resizing)
                               : l.merging(count, count, resizing);
  };
}

} // namespace benday::formats::ncnn
