#include "Layer.h"

namespace benday::formats::ncnn {

static Formula batchNorm(Layer &layer) {
  std::int64_t channels = layer.size(0);
  for (const char *role : {"scale", "mean", "variance", "bias"})
    layer.raw(role, {channels});
  return layer.unary([=, epsilon = layer.real(1)](Graph &g, const Blob &x) {
    if (x.size(0).fixed() != channels)
      refuse("its weights are for ", channels, " channels, but its input has ", x.size(0));
    Blob variance = g.weight("variance");
    // ncnn divides by 0.0001 in place of a deviation of 0.
    if (epsilon == 0)
      variance = map("Where", {map("Equal", {variance, 0.F}), 1e-8F, variance});
    Blob batch = withRank(x, x.rank() + 1);
    Blob y = node("BatchNormalization",
                  {batch, g.weight("scale"), g.weight("bias"), g.weight("mean"), variance},
                  batch.shape, {{"epsilon", epsilon}});
    return withRank(y, x.rank());
  });
}

static Formula scaleLayer(Layer &layer) {
  bool hasBias = layer.flag(1);
  if (layer.integer(0) == kUnset) {
    if (hasBias)
      refuse("it has a bias, for which there is no record when the scale is an input");
    return layer.merging(2, 2, [](Graph &, const Blobs &in) {
      return map("Mul", {in[0], perChannel(in[1], in[0])});
    });
  }
  layer.raw("scale", {layer.size(0)});
  if (hasBias)
    layer.raw("bias", {layer.size(0)});
  return layer.unary([=](Graph &g, const Blob &x) {
    Blob y = map("Mul", {x, perChannel(g.weight("scale"), x)});
    return hasBias ? map("Add", {y, perChannel(g.weight("bias"), x)}) : y;
  });
}

static Formula layerNorm(Layer &layer) {
  bool isAffine = layer.flag(2, true);
  std::int64_t size = layer.size(0, 0, isAffine ? 1 : 0);
  if (isAffine) {
    layer.raw("gamma", {size});
    layer.raw("beta", {size});
  }
  return layer.unary([=, epsilon = layer.real(1, 0.001F)](Graph &g, const Blob &x) {
    // The first of several axes is never among those that are normalized together.
    Shape axes{x.size(-1).fixed()};
    while (elementCount(axes) != size && std::ssize(axes) < x.rank() - 1)
      axes.insert(axes.begin(), x.size(-1 - std::ssize(axes)).fixed());
    if (size != 0 && elementCount(axes) != size)
      refuse("it normalizes ", size, " elements, which the last axes of ", toString(x.shape),
             " do not hold");
    Blob gamma = isAffine ? reshape(g.weight("gamma"), axes)
                          : node("Expand", {g.number(1), g.ints(axes)}, axes);
    Blob beta = isAffine ? reshape(g.weight("beta"), axes) : Blob();
    return node("LayerNormalization", {x, gamma, beta}, x.shape,
                {{"axis", -std::ssize(axes)}, {"epsilon", epsilon}});
  });
}

void addNormalizationLayers(LayerTable &layers) {
  layers["BatchNorm"] = batchNorm;
  layers["Scale"] = scaleLayer;
  layers["LayerNorm"] = layerNorm;
}

} // namespace benday::formats::ncnn
