#include "Expression.h"
#include "Layer.h"

#include <cmath>

namespace benday::formats::ncnn {

namespace {

/// Each pair is for h and w.
struct Resizing {
  explicit Resizing(Layer &layer);

  Sizes sizesFor(const Blobs &in) const;
  bool usesScale(std::int64_t axis) const;
  /// In these two, `x` has four axes, and each of `axes` is 0 for h or 1 for w.
  Blob takeNearest(Blob x, const Ints &axes, const Ints &to) const;
  Blob interpolate(Graph &g, const Blob &x, const Ints &axes, const Ints &to) const;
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

Sizes Resizing::sizesFor(const Blobs &in) const {
  // The elements of a vector are channels of one pixel each.
  Sizes from = in[0].rank() == 1 ? Sizes{1, 1} : in[0].shape.take_back(2);
  if (expression) {
    Ints given = expression.evaluate(in);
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
    float size = static_cast<float>(from[axis].fixed()) * scales[axis];
    from[axis] = static_cast<std::int64_t>(size > 0 ? std::min(size, 0x1p31F) : 0);
  }
  return from;
}

/// Where the size was rounded, the scale is not the ratio of the sizes.
bool Resizing::usesScale(std::int64_t axis) const {
  return sizes[axis] == 0 && !expression && !borrowsSizes;
}

Blob Resizing::takeNearest(Blob x, const Ints &axes, const Ints &to) const {
  // Which neighbour is taken hangs on ncnn's float32 arithmetic, so the indices are spelled out.
  for (std::int64_t axis : axes) {
    std::int64_t from = x.size(2 + axis).fixed();
    float step = usesScale(axis) ? 1 / scales[axis]
                                 : static_cast<float>(from) / static_cast<float>(to[axis]);
    Ints indices;
    for (std::int64_t index = 0; index < to[axis]; ++index)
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
Blob Resizing::interpolate(Graph &g, const Blob &x, const Ints &axes, const Ints &to) const {
  Sizes shape = x.shape;
  Ints resized, lengths;
  std::vector<float> factors;
  bool needsScales = false;
  for (std::int64_t axis : axes) {
    std::int64_t from = x.size(2 + axis).fixed();
    if (mode == Linear && to[axis] == from)
      continue;
    resized.push_back(2 + axis);
    lengths.push_back(to[axis]);
    shape[2 + axis] = to[axis];
    factors.push_back(usesScale(axis) ? scales[axis] : scaleBetween(from, to[axis]));
    needsScales |= usesScale(axis) && !alignsCorners;
  }
  return node(
      "Resize",
      {x, Blob(), needsScales ? g.floats(factors) : Blob(), needsScales ? Blob() : g.ints(lengths)},
      shape,
      {{"axes", resized},
       {"mode", mode == Linear ? "linear" : "cubic"},
       {"coordinate_transformation_mode", alignsCorners ? "align_corners" : "half_pixel"}});
}

Blob Resizing::operator()(Graph &g, const Blobs &in) const {
  const Blob &x = in[0];
  Sizes to = sizesFor(in);
  if (x.rank() == 1) {
    Shape shape{x.size(0).fixed(), to[0].fixed(), to[1].fixed()};
    return node("Expand", {reshape(x, {shape[0], 1, 1}), g.ints(shape)}, shape);
  }
  bool keepsHeight = x.rank() == 2;
  if (to[1] == x.size(-1) && (keepsHeight || to[0] == x.size(-2)))
    return x;
  Ints axes = keepsHeight ? Ints{1} : Ints{0, 1};
  for (std::int64_t axis : axes)
    if (listable(to[axis]) < 1)
      refuse("it would resize ", toString(x.shape), " to ", toString(to), ", which is empty");
  Blob y = withRank(x, 4);
  Ints lengths{keepsHeight ? 1 : to[0].fixed(), to[1].fixed()};
  y = mode == Nearest ? takeNearest(y, axes, lengths) : interpolate(g, y, axes, lengths);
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
