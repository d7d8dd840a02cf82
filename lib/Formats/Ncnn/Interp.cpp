#include "Expression.h"
#include "Layer.h"

namespace benday::ncnn {

namespace {

/// Each pair is for h and w.
struct Resizing {
  explicit Resizing(Layer &layer);

  Ints sizesFor(const Blobs &in) const;
  Blob resizeAxis(Graph &g, const Blob &x, std::int64_t axis, std::int64_t to) const;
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

Ints Resizing::sizesFor(const Blobs &in) const {
  // The elements of a vector are channels of one pixel each.
  Ints from = in[0].rank() == 1 ? Ints{1, 1} : Ints{in[0].size(-2), in[0].size(-1)};
  if (expression) {
    Ints given = expression.evaluate(in);
    if (given.size() > 2)
      refuse("its expression should give w, or w and h");
    return {given.size() == 2 ? given[1] : from[0], given[0]};
  }
  if (borrowsSizes)
    return {in[1].namedSize('h'), in[1].namedSize('w')};
  if (sizes[0] != 0 && sizes[1] != 0)
    return sizes;
  for (std::size_t axis : {0, 1}) {
    if (scales[axis] == 1)
      continue;
    float size = static_cast<float>(fixed(from[axis])) * scales[axis];
    from[axis] = static_cast<std::int64_t>(size > 0 ? std::min(size, 0x1p31F) : 0);
  }
  return from;
}

/// `x` has four axes, and `axis` is 0 for h or 1 for w.
Blob Resizing::resizeAxis(Graph &g, const Blob &x, std::int64_t axis, std::int64_t to) const {
  std::int64_t from = fixed(x.size(2 + axis));
  // Where the size was rounded, the scale is not the ratio of the sizes.
  bool usesScale = sizes[axis] == 0 && !expression && !borrowsSizes;
  if (mode == Nearest) {
    // Which neighbour is taken hangs on ncnn's float32 arithmetic, so the indices are spelled out.
    float step = usesScale ? 1 / scales[axis] : static_cast<float>(from) / static_cast<float>(to);
    Ints indices;
    for (std::int64_t index = 0; index < to; ++index)
      indices.push_back(
          std::min(static_cast<std::int64_t>(static_cast<float>(index) * step), from - 1));
    return g.take(x, 2 + axis, indices);
  }
  if (mode == Linear && to == from)
    return x;
  Shape shape = x.shape;
  shape[2 + axis] = to;
  usesScale &= !alignsCorners;
  return g.node(
      "Resize",
      {x, Blob(), usesScale ? g.floats({scales[axis]}) : Blob(), usesScale ? Blob() : g.ints({to})},
      shape,
      {{"axes", Ints{2 + axis}},
       {"mode", mode == Linear ? "linear" : "cubic"},
       {"coordinate_transformation_mode", alignsCorners ? "align_corners" : "half_pixel"}});
}

Blob Resizing::operator()(Graph &g, const Blobs &in) const {
  const Blob &x = in[0];
  Ints to = sizesFor(in);
  if (x.rank() == 1) {
    Shape shape{fixed(x.size(0)), fixed(to[0]), fixed(to[1])};
    return g.node("Expand", {g.reshape(x, {shape[0], 1, 1}), g.ints(shape)}, shape);
  }
  bool keepsHeight = x.rank() == 2;
  if (to[1] == x.size(-1) && (keepsHeight || to[0] == x.size(-2)))
    return x;
  Blob y = g.withRank(x, 4);
  for (std::int64_t axis = keepsHeight ? 1 : 0; axis < 2; ++axis) {
    if (listable(to[axis]) < 1)
      refuse("it would resize ", toString(x.shape), " to ", toString(to), ", which is empty");
    y = resizeAxis(g, y, axis, to[axis]);
  }
  return g.withRank(y, x.rank());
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

} // namespace benday::ncnn
