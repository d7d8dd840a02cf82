// Layers that move elements between the channels and the plane of an image.

#include "Window.h"

namespace benday::formats::ncnn {

static Formula pixelShuffle(Layer &layer) {
  std::int64_t factor = layer.size(0, 1);
  return layer.unary([=, isChannelLast = layer.flag(1)](Graph &, const Blob &given) {
    Blob x = withRank(withRank(given, 3), 4);
    std::int64_t channels = x.size(1).fixed();
    if (channels % (factor * factor) != 0)
      refuse("the channels of ", toString(given.shape), " do not divide by ", factor * factor);
    Sizes shape{1, channels / (factor * factor), x.size(2) * factor, x.size(3) * factor};
    Attributes attributes{{"blocksize", factor}, {"mode", isChannelLast ? "DCR" : "CRD"}};
    return withRank(node("DepthToSpace", {x}, shape, attributes), 3);
  });
}

/// From [c, h, w] to [c, taps in h, taps in w, places in h, places in w]. The window has no pads.
static Blob patchesOf(Graph &g, const Blob &x, const Window &window) {
  window.resultShape({.shape = {1, 1, x.size(1), x.size(2)}}, 1); // Refuses too small an image.
  Blob taps = x;
  for (std::int64_t axis : {1, 0}) {
    std::int64_t reach = window.reach(axis);
    Blob offsets =
        countUpTo(listable(window.kernel[axis]), {x}) * g.integer(window.dilations[axis]);
    Blob starts = countUpTo(x.size(1 + axis) - reach + 1, {x}, window.strides[axis]);
    if (!x.size(1 + axis).isFixed())
      taps = withAtLeast(taps, 1 + axis, reach);
    taps = gather(taps, 1 + axis, unsqueeze(offsets, {1}) + starts);
  }
  return transpose(taps, {0, 1, 3, 2, 4});
}

/// The inverse of PixelShuffle. It drops the rows and columns that are left over.
static Formula reorg(Layer &layer) {
  Ints block(2, layer.size(0, 1));
  Window window{
      .kernel = block, .strides = block, .dilations = {1, 1}, .low = {0, 0}, .high = {0, 0}};
  return layer.unary([=, isChannelLast = layer.flag(1)](Graph &g, const Blob &x) {
    Blob y = patchesOf(g, withRank(x, 3), window);
    return reshape(isChannelLast ? moveAxis(y, 0, 2) : y,
                   {countOf(y.shape.take_front(3)), y.size(3), y.size(4)});
  });
}

/// From [c, h, w] to a column for each place of the window.
static Formula unfold(Layer &layer) {
  Window declared = readFilterWindow(layer, 2);
  return layer.unary([=, padValue = layer.real(18)](Graph &g, const Blob &given) {
    Window window = declared;
    Blob x = withRank(given, 3);
    if (window.same)
      window.padToSame(x, *window.same);
    x = window.takePadding(x, padValue);
    Blob y = patchesOf(g, x, window);
    return reshape(y, {countOf(y.shape.take_front(3)), countOf(y.shape.take_back(2))});
  });
}

/// Adds the columns that Unfold would give back into an image.
static Formula fold(Layer &layer) {
  Window window = readFilterWindow(layer, 2);
  if (window.same)
    refuse("its pads should not be negative");
  Ints size = readSizes(layer, 2, {20, 21}, 0);
  return layer.unary([=](Graph &g, const Blob &given) {
    Blob x = withRank(given, 2);
    std::int64_t taps = elementCount(window.kernel);
    Sizes shape{1, std::max<std::int64_t>(x.size(0).fixed() / taps, 1), size[0], size[1]};
    Size places = countOf(window.resultShape({.shape = shape}, 1));
    requireShape(x, {shape[1] * taps, places}, "its input");
    Attributes attributes{
        {"strides", window.strides}, {"dilations", window.dilations}, window.padding()};
    Blob y =
        node("Col2Im", {withRank(x, 3), g.ints(size), g.ints(window.kernel)}, shape, attributes);
    return withRank(y, 3);
  });
}

void addPatchLayers(LayerTable &layers) {
  layers["PixelShuffle"] = pixelShuffle;
  layers["Reorg"] = reorg;
  layers["Unfold"] = unfold;
  layers["Fold"] = fold;
}

} // namespace benday::formats::ncnn
