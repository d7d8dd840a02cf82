#include "Call.h"

#include "benday/Support/Error.h"

namespace benday::formats::keras {

static Sizes sizesAlong(const Tensor &x, const Ints &axes) {
  Sizes sizes;
  for (std::int64_t axis : axes)
    sizes.push_back(x.size(axis));
  return sizes;
}

/// A weight with the sizes of those `axes` of `x`, shaped to broadcast against it.
static Tensor weightAlong(Call &call, const std::string &role, const Tensor &x, const Ints &axes) {
  return alongAxes(call.weight(role, sizesAlong(x, axes)), axes, x.rank());
}

static Weights affineWeights(Options &options) {
  bool isRms = options.flag("rms_scaling", false);
  Weights weights;
  if (options.flag("scale", true) || isRms)
    weights.push_back({"gamma"});
  if (options.flag("center", true) && !isRms)
    weights.push_back({"beta"});
  return weights;
}

static Weights batchNormalizationWeights(Options &options) {
  if (options.flag("renorm", false))
    options.refuseValue("renorm");
  Weights weights = affineWeights(options);
  for (const char *role : {"moving_mean", "moving_variance"})
    weights.push_back({.role = role, .isStatistic = true});
  return weights;
}

static Tensor batchNormalization(Call &call) {
  call.ignore(
      {"center", "scale", "momentum", "synchronized", "fused", "renorm", "renorm_momentum"});
  Tensor x = call.input();
  Ints axes = x.axes(call.integers("axis", Ints{-1}));
  // Of several axes, TensorFlow keeps the weights in the rank of the input.
  Sizes spread(x.rank(), 1);
  for (std::int64_t axis : axes)
    spread[axis] = x.size(axis);
  auto weight = [&](const char *role) {
    return axes.size() == 1 ? weightAlong(call, role, x, axes) : call.weight(role, spread);
  };
  Tensor deviation = map("Sqrt", {weight("moving_variance") + call.number("epsilon", 1e-3)});
  Tensor scale = call.hasWeight("gamma") ? weight("gamma") / deviation : 1 / deviation;
  Tensor shift = weight("moving_mean") * scale;
  return x * scale + (call.hasWeight("beta") ? weight("beta") - shift : map("Neg", {shift}));
}

static Tensor layerNormalization(Call &call) {
  call.ignore({"center", "scale"});
  Tensor x = call.input();
  Ints axes = x.axes(call.integers("axis", Ints{-1}));
  if (axes.empty())
    call.refuseValue("axis");
  double epsilon = call.number("epsilon", 1e-3);
  bool isRms = call.flag("rms_scaling", false);
  auto weight = [&](const char *role) {
    return call.hasWeight(role) ? weightAlong(call, role, x, axes) : Tensor();
  };
  Tensor gamma = weight("gamma"), beta = weight("beta");
  if (gamma && !isRms && axes == axisRange(axes.front(), x.rank()))
    return node("LayerNormalization", {x, gamma, beta}, x.shape,
                {{"axis", axes.front()}, {"epsilon", static_cast<float>(epsilon)}});
  Tensor centred = x - reduce("ReduceMean", x, axes, true);
  Tensor y = (isRms ? x : centred) /
             map("Sqrt", {reduce("ReduceMean", centred * centred, axes, true) + epsilon});
  y = gamma ? y * gamma : y;
  return beta ? y + beta : y;
}

static Tensor groupNormalization(Call &call) {
  call.ignore({"center", "scale"});
  Tensor x = call.input();
  requireRank(x, 2, x.rank());
  std::int64_t axis = call.integer("axis", -1), last = x.rank() - 1;
  // Keras miscounts the other negative axes.
  if (axis == 0 || axis < -1 || x.size(axis) == kOpen)
    call.refuseValue("axis", "name an axis of a fixed size, counted from the front");
  if (call.maskOf(x) && call.version().major < 3)
    refuse("what it does with a mask depends on the version; build the model without one");
  std::int64_t groups = call.integer("groups") == -1 ? x.size(axis).fixed() : call.count("groups");
  Tensor y = reshape(moveAxis(x, axis, -1), last, {groups, -1});
  Ints within = axisRange(1, y.rank());
  std::erase(within, last);
  y = y - reduce("ReduceMean", y, within, true);
  y = y / map("Sqrt", {reduce("ReduceMean", y * y, within, true) + call.number("epsilon", 1e-3)});
  y = moveAxis(reshape(y, last, {-1}), -1, axis);
  y = call.hasWeight("gamma") ? y * weightAlong(call, "gamma", x, {x.axis(axis)}) : y;
  return call.hasWeight("beta") ? y + weightAlong(call, "beta", x, {x.axis(axis)}) : y;
}

static Tensor rmsNormalization(Call &call) {
  Tensor x = call.input();
  Ints axes = x.axes(call.integers("axis"));
  // Of other axes, Keras's backends disagree.
  if (axes != axisRange(x.rank() - std::ssize(axes), x.rank()))
    call.refuseValue("axis", "normalize the last axes");
  Tensor meanSquare = reduce("ReduceMean", x * x, axes, true);
  return x / map("Sqrt", {meanSquare + call.number("epsilon", 1e-6)}) *
         weightAlong(call, "scale", x, axes);
}

static Tensor unitNormalization(Call &call) {
  Tensor x = call.input();
  Tensor squares = reduce("ReduceSum", x * x, call.integers("axis"), true);
  return x / map("Sqrt", {map("Max", {squares, call.version().major >= 3 ? 1e-24 : 1e-12})});
}

static Tensor arrayOption(Call &call, const std::string &key) {
  if (!call.has(key))
    call.refuseValue(key, "save the model again");
  return cast(constant(call.graph(), arrayFromJson(*call.find(key))), DType::Float32);
}

static Weights normalizationWeights(Options &options) {
  Weights weights;
  if (!options.has("mean"))
    for (const char *role : {"mean", "variance", "count"})
      weights.push_back({.role = role, .isStatistic = true});
  return weights;
}

static Tensor normalization(Call &call) {
  Tensor x = call.input();
  Ints axes = x.axes(call.integers("axis", Ints()));
  auto statistic = [&](const char *role) {
    if (call.hasWeight(role))
      return weightAlong(call, role, x, axes);
    Tensor given = arrayOption(call, role);
    if (given.rank() > std::ssize(axes))
      call.refuseValue(role);
    return alongAxes(given, {axes.end() - given.rank(), axes.end()}, x.rank());
  };
  Tensor mean = statistic("mean");
  Tensor deviation = map("Max", {map("Sqrt", {statistic("variance")}), 1e-7});
  return call.flag("invert", false) ? x * deviation + mean : (x - mean) / deviation;
}

void addNormalizationLayers(LayerTable &layers) {
  layers.add("BatchNormalization", Masks::Passed, batchNormalization, batchNormalizationWeights);
  layers.add("LayerNormalization", Masks::Passed, layerNormalization, affineWeights);
  layers.add("Normalization", Masks::PassedInKeras3, normalization, normalizationWeights);
  layers.add("GroupNormalization", Masks::Passed, groupNormalization, affineWeights);
  layers.add("RMSNormalization", Masks::Dropped, rmsNormalization,
             [](Options &) { return Weights{{"scale"}}; });
  layers.add("UnitNormalization", Masks::Passed, unitNormalization);
  layers.add("Rescaling", Masks::PassedInKeras3, [](Call &call) {
    Tensor scaled = call.input() * arrayOption(call, "scale");
    return call.has("offset") ? scaled + arrayOption(call, "offset") : scaled;
  });
}

} // namespace benday::formats::keras
