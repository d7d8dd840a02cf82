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

/// The first of several axes is never among those that are normalized together.
static Shape lastSizesHolding(const Blob &x, std::int64_t count) {
  Shape sizes{x.size(-1).fixed()};
  while (elementCount(sizes) != count && std::ssize(sizes) < x.rank() - 1)
    sizes.insert(sizes.begin(), x.size(-1 - std::ssize(sizes)).fixed());
  if (count != 0 && elementCount(sizes) != count)
    refuse("it normalizes ", count, " elements, which the last axes of ", toString(x.shape),
           " do not hold");
  return sizes;
}

static Formula layerNorm(Layer &layer) {
  bool isAffine = layer.flag(2, true);
  std::int64_t size = layer.size(0, 0, isAffine ? 1 : 0);
  if (isAffine) {
    layer.raw("gamma", {size});
    layer.raw("beta", {size});
  }
  return layer.unary([=, epsilon = layer.real(1, 0.001F)](Graph &g, const Blob &x) {
    Shape axes = lastSizesHolding(x, size);
    Blob gamma = isAffine ? reshape(g.weight("gamma"), axes)
                          : node("Expand", {g.number(1), g.ints(axes)}, axes);
    Blob beta = isAffine ? reshape(g.weight("beta"), axes) : Blob();
    return node("LayerNormalization", {x, gamma, beta}, x.shape,
                {{"axis", -std::ssize(axes)}, {"epsilon", epsilon}});
  });
}

/// Over the axes from `first` on.
static Blob meanFrom(const Blob &x, std::int64_t first) {
  return reduce("ReduceMean", x, axisRange(first, x.rank()), true);
}

static Blob overRootMeanSquare(const Blob &x, std::int64_t first, float epsilon) {
  return x * map("Reciprocal", {map("Sqrt", {meanFrom(x * x, first) + epsilon})});
}

static Formula rmsNorm(Layer &layer) {
  bool isAffine = layer.flag(2, true);
  std::int64_t size = layer.size(0, 0, isAffine ? 1 : 0);
  if (isAffine)
    layer.raw("gamma", {size});
  return layer.unary([=, epsilon = layer.real(1, 0.001F)](Graph &g, const Blob &x) {
    Shape axes = lastSizesHolding(x, size);
    Blob y = overRootMeanSquare(x, x.rank() - std::ssize(axes), epsilon);
    return isAffine ? y * reshape(g.weight("gamma"), axes) : y;
  });
}

/// Lists a scale and a shift for each channel if the layer has them, and applies them.
static UnaryFormula channelAffine(Layer &layer, int channelsId, int isAffineId) {
  if (!layer.flag(isAffineId, true)) {
    layer.ignore({channelsId});
    return [](Graph &, const Blob &x) { return x; };
  }
  layer.raw("gamma", {layer.size(channelsId)});
  layer.raw("beta", {layer.size(channelsId)});
  return [](Graph &g, const Blob &x) {
    return x * perChannel(g.weight("gamma"), x) + perChannel(g.weight("beta"), x);
  };
}

static Blob standardizeRows(const Blob &x, float epsilon) {
  return overRootMeanSquare(x - meanFrom(x, 1), 1, epsilon);
}

static Formula instanceNorm(Layer &layer) {
  UnaryFormula affine = channelAffine(layer, 0, 2);
  return layer.unary([=, epsilon = layer.real(1, 0.001F)](Graph &g, const Blob &x) {
    return withRank(affine(g, standardizeRows(withChannels(x), epsilon)), x.rank());
  });
}

static Formula groupNorm(Layer &layer) {
  std::int64_t groups = layer.size(0, 1), channels = layer.size(1);
  if (channels % groups != 0)
    refuse("its ", channels, " channels do not divide into ", groups, " groups");
  UnaryFormula affine = channelAffine(layer, 1, 3);
  return layer.unary([=, epsilon = layer.real(2, 0.001F)](Graph &g, const Blob &x) {
    if (x.size(0).fixed() != channels)
      refuse("it is for ", channels, " channels, but its input has ", x.size(0));
    Sizes shape = x.shape;
    shape[0] = channels / groups;
    shape.insert(shape.begin(), groups);
    return affine(g, reshape(standardizeRows(reshape(x, shape), epsilon), x.shape));
  });
}

static Formula meanVarianceNorm(Layer &layer) {
  bool scales = layer.flag(0);
  std::int64_t first = layer.flag(1) ? 0 : 1;
  return layer.unary([=, epsilon = layer.real(2, 0.0001F)](Graph &, const Blob &x) {
    Blob y = withChannels(x);
    y = y - meanFrom(y, first);
    return scales ? y / (map("Sqrt", {meanFrom(y * y, first)}) + epsilon) : y;
  });
}

/// Divides by the Euclidean length.
static Formula normalize(Layer &layer) {
  enum class Guard : std::uint8_t { AddToSquare, LeastLength, LeastSquare };
  bool acrossSpace = layer.flag(0), acrossChannels = layer.flag(4, true), isShared = layer.flag(1);
  auto guard = static_cast<Guard>(layer.choice(9, 3));
  float epsilon = layer.real(2, 0.0001F);
  layer.raw("scale", {layer.size(3)});
  return layer.unary([=](Graph &g, const Blob &given) {
    if (!acrossSpace && !acrossChannels)
      return given;
    Blob x = withChannels(given);
    Ints axes = axisRange(acrossChannels ? 0 : 1, acrossSpace ? x.rank() : 1);
    Blob square = reduce("ReduceSumSquare", x, axes, true);
    Blob length = guard == Guard::AddToSquare   ? map("Sqrt", {square + epsilon})
                  : guard == Guard::LeastLength ? map("Max", {map("Sqrt", {square}), epsilon})
                                                : map("Sqrt", {map("Max", {square, epsilon})});
    Blob factors = g.weight("scale");
    factors = isShared ? narrow(factors, 0, 0, 1) : perChannel(factors, x);
    return withRank(x / length * factors, given.rank());
  });
}

static Formula localResponseNorm(Layer &layer) {
  bool isWithinChannel = layer.flag(0);
  std::int64_t size = listable(layer.size(1, 5)), half = size / 2;
  float alpha = layer.real(2, 1), beta = layer.real(3, 0.75F), bias = layer.real(4, 1);
  return layer.unary([=](Graph &, const Blob &given) {
    Blob x = withRank(withRank(given, 3), 4);
    if (isWithinChannel) {
      Blob mean = node("AveragePool", {x * x}, x.shape,
                       {{"kernel_shape", Ints{size, size}},
                        {"pads", Ints{half, half, size - half - 1, size - half - 1}},
                        {"count_include_pad", std::int64_t{1}}});
      return withRank(x * map("Pow", {mean * alpha + bias, -beta}), given.rank());
    }
    // A window of an even size reaches further back in ncnn, and further on in ONNX.
    auto mirrored = [&](const Blob &y) { return size % 2 == 0 ? flip(y, 1) : y; };
    Attributes attributes{{"size", size}, {"alpha", alpha}, {"beta", beta}, {"bias", bias}};
    return withRank(mirrored(node("LRN", {mirrored(x)}, x.shape, attributes)), given.rank());
  });
}

void addNormalizationLayers(LayerTable &layers) {
  layers["Bias"] = [](Layer &l) {
    l.raw("bias", {l.size(0)});
    return l.unary([](Graph &g, const Blob &given) {
      Blob x = withChannels(given);
      return withRank(x + perChannel(g.weight("bias"), x), given.rank());
    });
  };
  layers["RMSNorm"] = rmsNorm;
  layers["InstanceNorm"] = instanceNorm;
  layers["GroupNorm"] = groupNorm;
  layers["MVN"] = meanVarianceNorm;
  layers["Normalize"] = normalize;
  layers["LRN"] = localResponseNorm;
  layers["BatchNorm"] = batchNorm;
  layers["Scale"] = scaleLayer;
  layers["LayerNorm"] = layerNorm;
}

} // namespace benday::formats::ncnn
