#include "Quantization.h"
#include "Window.h"

namespace benday::formats::ncnn {

namespace {

/// What convolutions and deconvolutions have in common.
struct Filter {
  /// With `isDynamic`, the weights and the bias are inputs.
  Filter(Layer &layer, std::int64_t rank, bool hasGroups, bool isDynamic);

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
  UnaryFormula activation;
};

Filter::Filter(Layer &layer, std::int64_t rank, bool hasGroups, bool isDynamic)
    : isDynamic(isDynamic), hasBias(layer.flag(5)), groups(hasGroups ? layer.size(7, 1) : 1),
      window(readFilterWindow(layer, rank, isDynamic ? 0 : 1)), activation(fusedActivation(layer)) {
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

static Formula quantizedConvolution(Layer &layer, bool hasGroups) {
  Filter declared(layer, 2, hasGroups, /*isDynamic=*/false);
  if (layer.flag(19) || layer.real(18) != 0)
    refuse("it is quantized to int8, so it should have weights of its own, and pad with 0");
  // The hundreds tell whether it rounds its result, and the rest how groups share scales.
  auto [hundreds, sharing] = std::div(layer.size(8), std::int64_t{100});
  if (hundreds > 1 || sharing < 1 || sharing > 2)
    refuse("parameter 8 should be 0, 1, 2, 101 or 102");
  std::int64_t scaleCount = !hasGroups ? layer.size(0) : sharing == 1 ? declared.groups : 1;
  Quantization quantization(layer, scaleCount, hundreds == 1);
  return layer.unary([=](Graph &g, const Blob &given) {
    Filter filter = declared;
    Blob weights = Quantization::weights(g);
    Blob x = withRank(given, 4);
    requireChannels(x, weights.size(1) * filter.groups, {}, weights.size(0));
    if (std::optional<bool> same = filter.window.same)
      filter.window.padToSame(x, *same);
    Blob sums = node("ConvInteger", {Quantization::input(g, x), weights},
                     filter.window.resultShape(x, weights.size(0)), filter.attributes());
    Blob y = quantization.result(g, filter.activation(g, Quantization::rescale(g, sums, 1)));
    return withRank(y, 3);
  });
}

static Formula convolution(Layer &layer, std::int64_t rank, bool hasGroups) {
  if (rank == 2 && layer.integer(8) != 0)
    return quantizedConvolution(layer, hasGroups);
  layer.requireFloat(8);
  Filter declared(layer, rank, hasGroups, rank < 3 && layer.flag(19));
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
        if (std::optional<bool> same = filter.window.same)
          filter.window.padToSame(x, *same);
        if (padValue != 0)
          x = filter.window.takePadding(x, padValue);
        Blob y = node("Conv", {x, weights, bias}, filter.window.resultShape(x, channels),
                      filter.attributes());
        return withRank(filter.activation(g, y), rank + 1);
      });
}

/// From [out, in / groups, ...] to ONNX's [in, out / groups, ...].
static Blob swapChannelAxes(const Blob &weights, std::int64_t groups) {
  Size out = floorDiv(weights.size(0), groups), in = weights.size(1);
  Blob swapped = transpose(reshape(weights, {groups, out, in, -1}), {0, 2, 1, 3});
  Sizes shape = weights.shape;
  shape[0] = groups * in;
  shape[1] = out;
  return reshape(swapped, shape);
}

static Formula deconvolution(Layer &layer, std::int64_t rank, bool hasGroups) {
  layer.requireFloat(8);
  Filter declared(layer, rank, hasGroups, rank < 3 && layer.flag(28));
  Ints extra = readSizes(layer, rank, {18, 19, 20}, 0, 0);
  Ints wanted =
      readSizes(layer, rank, rank < 3 ? std::array{20, 21, 0} : std::array{25, 26, 27}, 0, 0);
  bool hasWantedSize = std::ranges::min(wanted) > 0 && declared.window.pads() == Ints(2 * rank, 0);
  return layer.merging(
      declared.inputCount(), declared.inputCount(), [=](Graph &g, const Blobs &in) {
        Filter filter = declared;
        Window &window = filter.window;
        auto [weights, bias] = filter.operands(g, in);
        if (!filter.isDynamic)
          weights = swapChannelAxes(weights, filter.groups);
        Blob x = withRank(in[0], rank + 2);
        Sizes shape{1, weights.size(1) * filter.groups};
        requireChannels(x, weights.size(0), bias, shape[1]);

        for (std::int64_t axis = 0; axis < rank; ++axis) {
          Size whole =
              (x.size(2 + axis) - 1) * window.strides[axis] + window.reach(axis) + extra[axis];
          if (hasWantedSize) {
            std::int64_t spare = whole.fixed() - wanted[axis];
            if (spare < 0 || (spare > 0 && !window.same))
              refuse("it asks for ", wanted[axis], " elements of an axis that has ", whole,
                     window.same ? "" : ", without pads of -233 or -234 to say which");
            window.sharePadding(axis, spare, window.same == true);
          }
          shape.push_back(whole - window.low[axis] - window.high[axis]);
        }
        Attributes attributes = filter.attributes();
        attributes.emplace_back("output_padding", extra);
        Blob y = node("ConvTranspose", {x, weights, bias}, shape, attributes);
        return withRank(filter.activation(g, y), rank + 1);
      });
}

/// The second input shifts each tap, and a third weighs it.
static Formula deformableConvolution(Layer &layer) {
  Filter filter(layer, 2, /*hasGroups=*/false, /*isDynamic=*/false);
  if (filter.window.same)
    refuse("its pads should not be negative");
  return layer.merging(2, 3, [=](Graph &g, const Blobs &in) {
    Blob x = withRank(in[0], 4), weights = g.weight("weight"), bias = g.weight("bias");
    requireChannels(x, weights.size(1), bias, weights.size(0));
    Sizes shape = filter.window.resultShape(x, weights.size(0));
    auto forEachTap = [&](const Blob &given, std::int64_t count, std::string_view what) {
      requireShape(given, {count * countOf(filter.window.kernel), shape[2], shape[3]}, what);
      return withRank(given, 4);
    };
    Blob offsets = forEachTap(in[1], 2, "the input of offsets");
    Blob mask = in.size() > 2 ? forEachTap(in[2], 1, "the mask") : Blob();
    Blob y = node("DeformConv", {x, weights, offsets, bias, mask}, shape, filter.attributes());
    return withRank(filter.activation(g, y), 3);
  });
}

void addConvolutionLayers(LayerTable &layers) {
  for (bool hasGroups : {false, true})
    for (std::int64_t rank : {1, 2, 3}) {
      std::string kind = text(hasGroups ? "DepthWise" : "", rank == 2 ? "" : text(rank, "D"));
      layers["Convolution" + kind] = [=](Layer &l) { return convolution(l, rank, hasGroups); };
      layers["Deconvolution" + kind] = [=](Layer &l) { return deconvolution(l, rank, hasGroups); };
    }
  layers["DeformableConv2D"] = deformableConvolution;
}

} // namespace benday::formats::ncnn
