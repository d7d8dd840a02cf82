#include "Window.h"

namespace benday::formats::ncnn {

namespace {

/// Pads of these values ask for as much as keeps the size.
enum SamePadding : std::int16_t { OddAtEnd = -233, OddAtStart = -234 };

/// What convolutions and deconvolutions have in common.
struct Filter {
  /// Parameter `dynamicId` tells whether the weights and the bias are inputs.
  Filter(Layer &layer, std::int64_t rank, bool hasGroups, int dynamicId);

  std::size_t inputCount() const { return isDynamic ? 2 + hasBias : 1; }
  /// The weights and the bias. Those that are inputs decide the size of the window.
  std::pair<Blob, Blob> operands(Graph &g, const Blobs &in);
  Attributes attributes() const {
    return {{"strides", window.strides},
            {"dilations", window.dilations},
            window.padding(),
            {"group", groups}};
  }

  bool isDynamic;
  bool hasBias;
  std::int64_t groups;
  Window window;
  std::optional<SamePadding> same;
  UnaryFormula activation;
};

Filter::Filter(Layer &layer, std::int64_t rank, bool hasGroups, int dynamicId)
    : isDynamic(layer.flag(dynamicId)), hasBias(layer.flag(5)),
      groups(hasGroups ? layer.size(7, 1) : 1), activation(fusedActivation(layer)) {
  layer.requireFloat(8);
  window.kernel = readSizes(layer, rank, 1, 11, 0, isDynamic ? 0 : 1);
  window.dilations = readSizes(layer, rank, 2, 12, 1);
  window.strides = readSizes(layer, rank, 3, 13, 1);
  readPads(layer, window, {4, 15, 14, 16});
  auto [least, most] = std::ranges::minmax(window.pads());
  if (least == most && (least == OddAtEnd || least == OddAtStart)) {
    same = static_cast<SamePadding>(least);
    window.low = window.high = Ints(rank, 0);
  } else if (least < 0) {
    refuse("its pads ", toString(window.pads()), " should be all -233, all -234, or not negative");
  }

  if (isDynamic) {
    layer.ignore({0, 6});
    return;
  }
  std::int64_t channels = layer.size(0);
  if (channels % groups != 0)
    refuse("its ", channels, " output channels do not divide into ", groups, " groups");
  Shape shape = window.kernel;
  shape.insert(shape.begin(), channels);
  shape.insert(shape.begin() + 1, layer.remainingSize(6, shape));
  layer.flagged("weight", shape);
  if (hasBias)
    layer.raw("bias", {channels});
}

std::pair<Blob, Blob> Filter::operands(Graph &g, const Blobs &in) {
  if (!isDynamic)
    return {g.weight("weight"), g.weight("bias")};
  Blob weights = withRank(in[1], window.rank() + 2);
  Shape sizes = weights.shape.fixed();
  window.kernel.assign(sizes.begin() + 2, sizes.end());
  return {weights, hasBias ? reshape(in[2], {countOf(in[2].shape)}) : Blob()};
}

} // namespace

static void requireChannels(const Blob &image, const Size &inputs, const Blob &bias,
                            const Size &outputs) {
  if (image.size(1).fixed() != inputs)
    refuse("its weights are for ", inputs, " channels, but its input has ", image.size(1));
  if (bias)
    requireShape(bias, {outputs}, "the bias");
}

static Formula convolution(Layer &layer, std::int64_t rank, bool hasGroups) {
  Filter declared(layer, rank, hasGroups, /*dynamicId=*/19);
  float padValue = layer.real(18);
  return layer.merging(
      declared.inputCount(), declared.inputCount(), [=](Graph &g, const Blobs &in) {
        Filter filter = declared;
        auto [weights, bias] = filter.operands(g, in);
        Size channels = weights.size(0);
        if (!hasGroups && !filter.isDynamic && filter.window.kernel == Ints{1, 1} &&
            in[0].shape == Sizes{weights.size(1)})
          return filter.activation(
              g, innerProduct(in[0], reshape(weights, {channels, weights.size(1)}), bias));

        Blob x = withRank(in[0], rank + 2);
        requireChannels(x, weights.size(1) * filter.groups, bias, channels);
        if (filter.same)
          filter.window.padToSame(x, filter.same == OddAtEnd);
        if (padValue != 0)
          x = filter.window.takePadding(x, padValue);
        Blob y = node("Conv", {x, weights, bias}, filter.window.resultShape(x, channels),
                      filter.attributes());
        return withRank(filter.activation(g, y), rank + 1);
      });
}

/// From [out, in / groups, h, w] to ONNX's [in, out / groups, h, w].
static Blob swapChannelAxes(const Blob &weights, std::int64_t groups) {
  Size out = floorDiv(weights.size(0), groups), in = weights.size(1);
  Size h = weights.size(2), w = weights.size(3);
  Blob swapped = transpose(reshape(weights, {groups, out, in, h, w}), {0, 2, 1, 3, 4});
  return reshape(swapped, {groups * in, out, h, w});
}

static Formula deconvolution(Layer &layer, bool hasGroups) {
  Filter declared(layer, 2, hasGroups, /*dynamicId=*/28);
  Ints extra = readSizes(layer, 2, 18, 19, 0, 0);
  Ints wanted = readSizes(layer, 2, 20, 21, 0, 0);
  bool hasWantedSize = std::ranges::min(wanted) > 0 && declared.window.pads() == Ints(4, 0);
  return layer.merging(
      declared.inputCount(), declared.inputCount(), [=](Graph &g, const Blobs &in) {
        Filter filter = declared;
        Window &window = filter.window;
        auto [weights, bias] = filter.operands(g, in);
        if (!filter.isDynamic)
          weights = swapChannelAxes(weights, filter.groups);
        Blob x = withRank(in[0], 4);
        Sizes shape{1, weights.size(1) * filter.groups};
        requireChannels(x, weights.size(0), bias, shape[1]);

        for (std::int64_t axis : {0, 1}) {
          Size whole =
              (x.size(2 + axis) - 1) * window.strides[axis] + window.reach(axis) + extra[axis];
          if (hasWantedSize) {
            std::int64_t spare = whole.fixed() - wanted[axis];
            if (spare < 0 || (spare > 0 && !filter.same))
              refuse("it asks for ", wanted[axis], " elements of an axis that has ", whole,
                     filter.same ? "" : ", without pads of -233 or -234 to say which");
            window.sharePadding(axis, spare, filter.same == OddAtEnd);
          }
          shape.push_back(whole - window.low[axis] - window.high[axis]);
        }
        Attributes attributes = filter.attributes();
        attributes.emplace_back("output_padding", extra);
        Blob y = node("ConvTranspose", {x, weights, bias}, shape, attributes);
        return withRank(filter.activation(g, y), 3);
      });
}

void addConvolutionLayers(LayerTable &layers) {
  for (bool hasGroups : {false, true}) {
    std::string kind = hasGroups ? "DepthWise" : "";
    layers["Convolution" + kind] = [=](Layer &l) { return convolution(l, 2, hasGroups); };
    layers["Convolution" + kind + "1D"] = [=](Layer &l) { return convolution(l, 1, hasGroups); };
    layers["Deconvolution" + kind] = [=](Layer &l) { return deconvolution(l, hasGroups); };
  }
}

} // namespace benday::formats::ncnn
