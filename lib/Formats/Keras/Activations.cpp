#include "Call.h"

#include "benday/Support/Error.h"

#include <cmath>

namespace benday::formats::keras {

static Attributes alpha(double value) { return {{"alpha", static_cast<float>(value)}}; }
static Tensor relu(const Tensor &x) { return map("Relu", {x}); }
static Tensor clip(const Tensor &x, double low, double high) { return map("Clip", {x, low, high}); }

/// Keras 2 multiplies by the outcome of the comparison, which lets NaN pass.
static Tensor above(Call &call, const Tensor &x, double threshold) {
  if (call.version().major >= 3)
    return where(compare("Greater", x, threshold), x, 0);
  return where(compare("LessOrEqual", x, threshold), 0, x);
}

/// Softmax or LogSoftmax.
static Tensor normalizeAlong(std::string_view type, const Tensor &x, std::int64_t axis) {
  return map(type, {x}, {{"axis", x.order.empty() ? x.axis(axis) : x.order[x.axis(axis)]}});
}

Tensor softmax(const Tensor &x, const Ints &axes) {
  if (axes.size() == 1)
    return normalizeAlong("Softmax", x, axes.front());
  Tensor powers = map("Exp", {x - reduce("ReduceMax", x, axes, true)});
  return powers / reduce("ReduceSum", powers, axes, true);
}

Ints softmaxAxes(Call &call, const Tensor &x) {
  // None means all axes to Keras 3, and the last to TensorFlow.
  return x.axes(
      call.integers("axis", call.version().major >= 3 ? axisRange(0, x.rank()) : Ints{-1}));
}

static Tensor gatedLinearUnit(const Tensor &x) {
  std::int64_t width = x.size(-1).isOpen() ? 1 : x.size(-1).fixed();
  if (width % 2 != 0)
    refuse("glu needs a last axis of a fixed, even size, not ", toString(x.shape),
           "; declare such an input");
  return slice(x, -1, 0, width / 2) * map("Sigmoid", {slice(x, -1, width / 2, {})});
}

/// As Keras has it: the threshold comes from the total of the support's running sums, where the
/// paper takes only the last. Comparing all pairs gives those sums without sorting.
static Tensor sparsemax(const Tensor &x) {
  auto total = [](const Tensor &terms, bool keepsAxis) {
    return reduce("ReduceSum", cast(terms, DType::Float32), {-1}, keepsAxis);
  };
  Tensor others = unsqueeze(x, {-2}), own = unsqueeze(x, {-1});
  Tensor isAhead = compare("GreaterOrEqual", others, own);
  Tensor sums = total(where(isAhead, others, 0), false);
  Tensor isInSupport = compare("Greater", x, (sums - 1) / total(isAhead, false));
  // Equal elements get the mean of the running sums at their places.
  sums = sums - x * (total(compare("Equal", others, own), false) - 1) / 2;
  return relu(x - (total(where(isInSupport, sums, 0), true) - 1) / total(isInSupport, true));
}

using Formula = std::function<Tensor(const Tensor &)>;

static const std::map<std::string, Formula> &formulas() {
  auto plain = [](const char *type, const Attributes &attributes = {}) {
    return [=](const Tensor &x) { return map(type, {x}, attributes); };
  };
  auto silu = [](const Tensor &x) { return x * map("Sigmoid", {x}); };
  auto logSoftmax = [](const Tensor &x) { return normalizeAlong("LogSoftmax", x, -1); };
  static const std::map<std::string, Formula> kFormulas = {
      {"celu", plain("Celu")},
      {"elu", plain("Elu")},
      {"exponential", plain("Exp")},
      {"gelu", plain("Gelu")},
      {"glu", gatedLinearUnit},
      {"hard_shrink",
       [](const Tensor &x) { return where(compare("LessOrEqual", map("Abs", {x}), 0.5), 0, x); }},
      {"hard_silu", plain("HardSwish")},
      {"hard_swish", plain("HardSwish")},
      {"hard_tanh", [](const Tensor &x) { return clip(x, -1, 1); }},
      {"leaky_relu", plain("LeakyRelu", alpha(0.2))},
      {"linear", [](const Tensor &x) { return x; }},
      {"log_sigmoid",
       [](const Tensor &x) { return map("Neg", {map("Softplus", {map("Neg", {x})})}); }},
      {"log_softmax", logSoftmax},
      {"log_softmax_v2", logSoftmax},
      {"mish", plain("Mish")},
      {"relu", relu},
      {"relu6", [](const Tensor &x) { return clip(x, 0, 6); }},
      {"selu", plain("Selu")},
      {"sigmoid", plain("Sigmoid")},
      {"silu", silu},
      {"soft_shrink", [](const Tensor &x) { return x - clip(x, -0.5, 0.5); }},
      {"softmax", [](const Tensor &x) { return softmax(x, {-1}); }},
      {"softmax_v2", [](const Tensor &x) { return softmax(x, {-1}); }},
      {"softplus", plain("Softplus")},
      {"softsign", plain("Softsign")},
      {"sparse_plus",
       [](const Tensor &x) {
         Tensor root = relu(x + 1) / 2;
         return where(compare("Less", x, 1), root * root, x);
       }},
      {"sparse_sigmoid", plain("HardSigmoid", alpha(0.5))},
      {"sparsemax", sparsemax},
      {"squareplus", [](const Tensor &x) { return (x + map("Sqrt", {x * x + 4})) / 2; }},
      {"swish", silu},
      {"tanh", plain("Tanh")},
      {"tanh_shrink", [](const Tensor &x) { return x - map("Tanh", {x}); }}};
  return kFormulas;
}

bool isBuiltInActivation(const std::string &name) {
  return name == "hard_sigmoid" || formulas().contains(name);
}

Tensor applyActivation(const std::string &name, const Tensor &x, const Version &version) {
  if (name == "hard_sigmoid")
    return map("HardSigmoid", {x}, alpha(hardSigmoidSlope(version)));
  return formulas().at(name)(x);
}

Tensor rectify(Call &call, const Tensor &x) {
  double slope = call.number("negative_slope", 0);
  double threshold = call.number("threshold", 0);
  double most = call.number("max_value", INFINITY);
  if (threshold == 0 && most == INFINITY)
    return slope == 0 ? relu(x) : map("LeakyRelu", {x}, alpha(slope));
  Tensor y = threshold == 0 ? x : above(call, x, threshold);
  if (most != INFINITY)
    y = clip(y, 0, most);
  return slope == 0 ? y : y - slope * relu(threshold - x);
}

static Tensor parametricRelu(Call &call) {
  Tensor x = call.input();
  requireRank(x, 2, x.rank());
  Sizes shape = x.shape;
  for (std::int64_t axis : x.axes(call.integers("shared_axes", Ints())))
    shape[axis] = 1;
  return map("PRelu", {x, call.weight("alpha", shape.drop_front())});
}

static Tensor softmaxLayer(Call &call) {
  Tensor x = call.input();
  Ints axes = softmaxAxes(call, x);
  Tensor mask = call.optionalTensor(1);
  mask = mask ? mask : call.maskOf(x);
  bool selects = call.flag("robust_masking", call.version().major >= 3);
  // TensorFlow heeds a mask from 2.4 on. But 2.3 calls itself 2.4 too, and only there can the input
  // bring a mask of steps, which would not fit.
  bool isOfSteps = mask.stored == x.mask().stored && mask.rank() < x.rank();
  if (!mask || !call.version().isAtLeast(2, isOfSteps ? 5 : 4))
    return softmax(x, axes);
  constexpr double kExcluded = -1e9;
  if (selects && call.version().major < 3)
    call.refuseValue("robust_masking");
  if (!selects)
    return softmax(x + (1 - cast(mask, x.dtype)) * kExcluded, axes);
  if (mask.dtype != DType::Bool)
    mask = compare("Greater", cast(mask, x.dtype), 0.5);
  return where(mask, softmax(where(mask, x, kExcluded), axes), 0);
}

void addActivationLayers(LayerTable &layers) {
  layers.add("Activation", Masks::Passed, [](Call &call) { return call.activate(call.input()); });
  layers.add("ELU", Masks::Passed,
             [](Call &call) { return map("Elu", {call.input()}, alpha(call.number("alpha", 1))); });
  layers.add("LeakyReLU", Masks::Passed, [](Call &call) {
    return map("LeakyRelu", {call.input()},
               alpha(call.number("negative_slope", call.number("alpha", 0.3))));
  });
  layers.add("PReLU", Masks::Passed, parametricRelu, [](Options &) { return Weights{{"alpha"}}; });
  layers.add("ReLU", Masks::SetByLayer, [](Call &call) {
    // TensorFlow's drops the mask before version 2.5.
    bool keepsMask = call.version().isStandalone || call.version().isAtLeast(2, 5);
    return rectify(call, call.input())
        .withMask(keepsMask ? call.maskOf(call.rawInput()) : Tensor());
  });
  layers.add("Softmax", Masks::Passed, softmaxLayer);
  layers.add("ThresholdedReLU", Masks::Passed,
             [](Call &call) { return above(call, call.input(), call.number("theta", 1)); });
}

} // namespace benday::formats::keras
