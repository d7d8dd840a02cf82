// The layers that only move or repeat elements.

#include "Call.h"

#include "benday/Support/Error.h"

namespace benday::formats::keras {

static Ints spatialAxes(Call &call, const Tensor &x, std::int64_t rank) {
  requireRank(x, rank + 2, rank + 2);
  std::int64_t first = call.isChannelsFirst() ? 2 : 1;
  return axisRange(first, first + rank);
}

/// The counts before and after each axis. The option may give one for both ends, or for all axes.
static Ints readMargins(Call &call, const std::string &key, std::int64_t rank) {
  Ints given = call.integers(key);
  std::int64_t count = std::ssize(given);
  if ((count != 1 && count != rank && count != 2 * rank) || std::ranges::min(given) < 0)
    call.refuseValue(key);
  Ints margins;
  for (std::int64_t index = 0; index < 2 * rank; ++index)
    margins.push_back(given[index * count / (2 * rank)]);
  return margins;
}

static Tensor zeroPadding(Call &call, std::int64_t rank) {
  Tensor x = call.rawInput();
  return pad(x, spatialAxes(call, x, rank), readMargins(call, "padding", rank));
}

static Tensor cropping(Call &call, std::int64_t rank) {
  Tensor x = call.rawInput();
  Ints axes = spatialAxes(call, x, rank);
  Ints margins = readMargins(call, "cropping", rank);
  for (std::int64_t index = 0; index < rank; ++index) {
    std::int64_t after = margins[2 * index + 1];
    x = slice(x, axes[index], margins[2 * index], after ? std::optional(-after) : std::nullopt);
  }
  return x;
}

static Tensor upSampling(Call &call, std::int64_t rank) {
  Tensor x = call.input();
  std::int64_t channelAxis = spatialAxes(call, x, rank).front() == 2 ? 1 : -1;
  x = moveAxis(x, channelAxis, 1);
  std::vector<float> scales{1, 1};
  Sizes shape = x.shape;
  for (std::int64_t factor : call.counts("size", rank)) {
    shape[scales.size()] *= factor;
    scales.push_back(static_cast<float>(factor));
  }
  std::string interpolation = call.word("interpolation", "nearest");
  if (interpolation != "nearest" && interpolation != "bilinear")
    call.refuseValue("interpolation", "use nearest or bilinear");
  bool isLinear = interpolation == "bilinear";
  // Keras on its own used the resize of TensorFlow 1.
  bool isCentred = isLinear && !call.version().isStandalone;
  Tensor factors = constant(call.graph(), Array::copyOf(DType::Float32, {x.rank()}, scales.data()));
  Tensor y = node(
      "Resize", {x, {}, factors}, shape,
      {{"mode", std::string(isLinear ? "linear" : "nearest")},
       {"nearest_mode", std::string("floor")},
       {"coordinate_transformation_mode", std::string(isCentred ? "half_pixel" : "asymmetric")}});
  return moveAxis(y, 1, channelAxis);
}

static Tensor flatten(Call &call) {
  Tensor x = call.rawInput();
  return reshape(call.isChannelsFirst() && x.rank() > 1 ? moveAxis(x, 1, -1) : x, 1, {-1});
}

static Tensor permute(Call &call) {
  Ints axes = call.integers("dims");
  axes.insert(axes.begin(), 0);
  return transpose(call.rawInput(), axes);
}

static Tensor repeatVector(Call &call) {
  Tensor x = call.rawInput();
  requireRank(x, 2, 2);
  std::int64_t count = call.count("n");
  return node("Expand", {unsqueeze(x, {1}), constantInts(call.graph(), {1, count, 1})},
              {x.size(0), count, x.size(1)});
}

void addShapingLayers(LayerTable &layers) {
  layers.add("Flatten", Masks::Dropped, flatten);
  layers.add("Permute", Masks::Dropped, permute);
  layers.add("RepeatVector", Masks::Dropped, repeatVector);
  layers.add("Reshape", Masks::Dropped,
             [](Call &call) { return reshape(call.rawInput(), 1, call.integers("target_shape")); });
  for (std::int64_t rank : {1, 2, 3})
    for (auto [name, layer] :
         {std::pair("Cropping", &cropping), std::pair("UpSampling", &upSampling),
          std::pair("ZeroPadding", &zeroPadding)})
      layers.add(text(name, rank, "D"), Masks::Dropped,
                 [=](Call &call) { return layer(call, rank); });
}

} // namespace benday::formats::keras
