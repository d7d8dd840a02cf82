// The tensor operations that do what a layer does: pools, convolutions, norms and attention.

#include "Composites.h"
#include "Operations.h"
#include "Windows.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// `formula` of the operands as floats, of which the first has its channels moved to the front.
template <typename Formula>
static Tensor overWindows(Call &call, const Tensors &all, const Formula &formula) {
  requireRank(all[0], 3, 5);
  return computeAs(floatTypeFor(jointType(all)), all, [&](Tensors xs) {
    xs[0] = channelsFirst(call, xs[0], xs[0].rank() - 2);
    return inLayerFormat(call, formula(xs));
  });
}

static Tensor kernelFor(const Tensor &x, const Tensor &kernel) {
  requireRank(kernel, x.rank(), x.rank());
  for (std::int64_t axis = 0; axis < kernel.rank(); ++axis)
    if (fixedSize(kernel, axis) < 1)
      refuse("its kernel is empty; save the model again");
  return kernel;
}

/// An option that TensorFlow's functions spell in several ways. It is 1 if absent.
static Ints windowSteps(Call &call, const Tensor &x, Keys keys) {
  const auto *given = std::ranges::find_if(keys, [&](const char *key) { return call.has(key); });
  return given == keys.end() ? Ints(x.rank() - 2, 1) : windowOption(call, *given, x.rank() - 2);
}

static Ints stridesOf(Call &call, const Tensor &x) {
  return windowSteps(call, x, {"strides", "stride"});
}

static Ints dilationsOf(Call &call, const Tensor &x) {
  return windowSteps(call, x, {"dilation_rate", "dilations", "rate"});
}

static Tensor convolveInGroups(Call &call, const Tensor &x, const Tensor &kernel) {
  call.ignore({"use_cudnn_on_gpu"});
  std::int64_t channels = fixedSize(x, 1), perGroup = fixedSize(kernelFor(x, kernel), -2);
  if (channels % perGroup != 0)
    refuse("its kernel reads ", perGroup, " channels, which does not divide the input's ", channels,
           "; check the shapes of the inputs");
  Ints dilations = dilationsOf(call, x);
  return slideWindow(call, "Conv", {x, onnxKernel(kernel)}, kernel.size(-1),
                     kernel.shape.drop_back(2).fixed(), stridesOf(call, x), dilations,
                     {{"dilations", dilations}, {"group", channels / perGroup}});
}

static Tensor convolveEachChannel(Call &call, const Tensor &x, const Tensor &kernel) {
  if (isTensorFlow(call) && std::ranges::max(stridesOf(call, x)) > 1 &&
      std::ranges::max(dilationsOf(call, x)) > 1)
    call.refuseValue("strides", "TensorFlow defines a dilation only for strides of 1");
  return convolveInGroups(call, x, reshape(kernelFor(x, kernel), x.rank() - 2, {1, -1}));
}

static Tensor separableConvolution(Call &call) {
  return overWindows(call,
                     operands(call, {{"depthwise_kernel", "depthwise_filter"},
                                     {"pointwise_kernel", "pointwise_filter"}}),
                     [&](const Tensors &xs) {
                       Tensor y = convolveEachChannel(call, xs[0], xs[1]);
                       Sizes shape = y.shape;
                       shape[1] = kernelFor(y, xs[2]).size(-1);
                       return node("Conv", {y, onnxKernel(xs[2])}, shape);
                     });
}

/// `tf.nn.pool`, whose windows move by 1 unless it is told otherwise.
static Tensor poolOfNamedType(Call &call) {
  std::string type = call.word("pooling_type");
  if (type != "MAX" && type != "AVG")
    call.refuseValue("pooling_type");
  return overWindows(call, operands(call), [&](const Tensors &xs) {
    const Tensor &x = xs[0];
    Ints dilations = dilationsOf(call, x);
    if (std::ranges::max(dilations) > 1)
      refuse("its window is dilated, which is not supported; pool without dilations");
    return slideWindow(call, type == "MAX" ? "MaxPool" : "AveragePool", {x}, x.size(1),
                       call.counts("window_shape", x.rank() - 2), stridesOf(call, x), dilations,
                       {});
  });
}

static Tensor unitVectors(Call &call, const Tensor &x) {
  Ints axes = call.integers("axis", axisRange(0, x.rank()));
  double epsilon = call.number("epsilon", isTensorFlow(call) ? 1e-12 : 1e-7);
  auto order = static_cast<double>(call.count("order", 2));
  Tensor powers = order == 2 ? x * x : map("Pow", {map("Abs", {x}), order});
  Tensor total = reduce("ReduceSum", powers, axes, true);
  // TensorFlow bounds the square of the length.
  Tensor length = order == 2 ? map("Sqrt", {total}) : map("Pow", {total, 1 / order});
  return x / map("Max", {length, isTensorFlow(call) ? std::sqrt(epsilon) : epsilon});
}

/// An optional argument that has the sizes of those `axes` of `x`. `fallback` takes its place.
static Operand parameter(Call &call, std::size_t position, const char *key, const Tensor &x,
                         const Ints &axes, double fallback) {
  Tensor given = call.optionalTensor(position, {key});
  if (!given)
    return fallback;
  given = cast(given, x.dtype);
  return given.rank() == std::ssize(axes) ? alongAxes(given, axes, x.rank()) : given;
}

static Tensor layerNorm(Call &call, const Tensor &x) {
  Ints axes = x.axes(call.integers("axis", Ints{-1}));
  Tensor centred = x - reduce("ReduceMean", x, axes, true);
  Tensor variance = reduce("ReduceMean", centred * centred, axes, true);
  bool isRms = call.flag("rms_scaling", false);
  Tensor y = (isRms ? x : centred) / map("Sqrt", {variance + call.number("epsilon", 1e-7)});
  y = y * parameter(call, 1, "gamma", x, axes, 1);
  Operand beta = parameter(call, 2, "beta", x, axes, 0);
  return isRms ? y : y + beta;
}

static Tensor rmsNorm(Call &call, const Tensor &x) {
  Ints axes = x.axes(call.integers("axis", Ints{-1}));
  // Of other axes, Keras's backends disagree.
  if (axes != axisRange(x.rank() - std::ssize(axes), x.rank()))
    call.refuseValue("axis", "normalize the last axes");
  Tensor y =
      x / map("Sqrt", {reduce("ReduceMean", x * x, axes, true) + call.number("epsilon", 1e-7)});
  return y * parameter(call, 1, "scale", x, axes, 1);
}

static Tensor batchNorm(Call &call, const Tensor &x) {
  Ints axes{x.axis(call.integer("axis"))};
  Tensor y = x - parameter(call, 1, "mean", x, axes, 0);
  Tensor epsilon = scalar(call.graph(), call.number("epsilon", 1e-3), x.dtype);
  y = y / map("Sqrt", {parameter(call, 2, "variance", x, axes, 1) + epsilon});
  y = y * parameter(call, 4, "scale", x, axes, 1);
  return y + parameter(call, 3, "offset", x, axes, 0);
}

/// The operands are [batch, steps, heads, features].
static Tensor dotProductAttention(Call &call) {
  call.ignore({"flash_attention"});
  Tensors all = operands(call, {{"key"}, {"value"}});
  return computeAs(floatTypeFor(jointType(all)), all, [&](Tensors xs) {
    for (Tensor &x : xs) {
      requireRank(x, 4, 4);
      std::int64_t sharers = fixedSize(all[0], 2) / std::max<std::int64_t>(fixedSize(x, 2), 1);
      x = moveAxis(repeatEach(x, sharers, 2), 2, 1);
    }
    Tensor scores = batchedProduct(xs[0], moveAxis(xs[1], 2, 3));
    scores = scores * parameter(call, 5, "scale", scores, {}, 1 / std::sqrt(fixedSize(xs[0], 3)));
    if (Tensor bias = call.optionalTensor(3, {"bias"}))
      scores = scores + cast(bias, scores.dtype);
    if (Tensor mask = call.optionalTensor(4, {"mask"}))
      scores = where(cast(mask, DType::Bool), scores, -1e30);
    if (call.flag("is_causal", false))
      scores = where(compare("GreaterOrEqual", stepsBetween(xs[0], xs[1], 2), 0), scores, -1e30);
    return moveAxis(batchedProduct(softmax(scores, {-1}), xs[2]), 1, 2);
  });
}

void addNetworkOperations(LayerTable &layers) {
  for (const char *type : {"MaxPool", "AveragePool"})
    for (auto [prefix, formula] : {std::pair("", &pool), {"Adaptive", &poolAdaptively}})
      addOperation(layers, text(prefix, type), [=](Call &call) {
        return overWindows(call, operands(call),
                           [&](const Tensors &xs) { return formula(call, type, xs[0]); });
      });
  addOperation(layers, "Pool", poolOfNamedType);
  auto addConvolution = [&](const char *name,
                            Tensor (*formula)(Call &, const Tensor &, const Tensor &)) {
    addOperation(layers, name, [formula](Call &call) {
      return overWindows(call, operands(call, {{"kernel", "filters", "filter"}}),
                         [&](const Tensors &xs) { return formula(call, xs[0], xs[1]); });
    });
  };
  addConvolution("Conv", convolveInGroups);
  addConvolution("DepthwiseConv", convolveEachChannel);
  addConvolution("ConvTranspose", [](Call &call, const Tensor &x, const Tensor &kernel) {
    return convolveTransposed(call, x, kernelFor(x, kernel), {});
  });
  addOperation(layers, "SeparableConv", separableConvolution);
  for (auto [name, formula] : {std::pair("BatchNorm", &batchNorm),
                               {"LayerNorm", &layerNorm},
                               {"Normalize", &unitVectors},
                               {"RMSNorm", &rmsNorm}})
    addOperation(layers, name, [formula](Call &call) {
      Tensor x = operand(call);
      return computeAs(floatTypeFor(x.dtype), {x},
                       [&](const Tensors &xs) { return formula(call, xs[0]); });
    });
  addOperation(layers, "DotProductAttention", dotProductAttention);
}

} // namespace benday::formats::keras
