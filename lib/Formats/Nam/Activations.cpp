#include "Capture.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::nam {

/// The format's rational stand-in for tanh, which models may have been trained with.
static Tensor fastTanh(const Tensor &x) {
  Tensor size = map("Abs", {x}), square = x * x;
  Tensor above =
      (size + 1) * 2.45550750702956 + (size * 0.821226666969744 + 0.893229853513558) * square;
  Tensor below =
      (square + 2.44506634652299) * (size + square * 0.814642734961073) + 2.44506634652299;
  return x * above / below;
}

static Activation leaky(double slope) {
  return [=](const Tensor &x) {
    return map("LeakyRelu", {x}, {{"alpha", static_cast<float>(slope)}});
  };
}

static Activation leakyByChannel(const std::vector<float> &slopes) {
  return [=](const Tensor &x) {
    if (slopes.size() != 1 && x.size(1) != slopes.size())
      refuse("a PReLU has ", slopes.size(), " slopes for ", x.size(1),
             " channels; export the capture again");
    return map("PRelu",
               {x, constant(*x.graph, Array::copyOf(DType::Float32, {std::ssize(slopes), 1},
                                                    slopes.data()))});
  };
}

static Activation leakyHardTanh(Options &options) {
  double low = options.number("min_val", -1), high = options.number("max_val", 1);
  double below = options.number("min_slope", 0.01), above = options.number("max_slope", 0.01);
  return [=](const Tensor &x) {
    return where(compare("Less", x, low), (x - low) * below + low,
                 where(compare("Greater", x, high), (x - high) * above + high, x));
  };
}

static Activation activationOf(Options &options) {
  static const std::map<std::string, const char *> operators{{"Tanh", "Tanh"},
                                                             {"ReLU", "Relu"},
                                                             {"Sigmoid", "Sigmoid"},
                                                             {"Hardswish", "HardSwish"},
                                                             {"Softsign", "Softsign"}};
  std::string type = options.word("type");
  if (auto found = operators.find(type); found != operators.end())
    return [name = found->second](const Tensor &x) { return map(name, {x}); };
  if (type == "PReLU" && options.has("negative_slopes") && !options.has("negative_slope"))
    return leakyByChannel(*options.find("negative_slopes"));
  if (type == "PReLU" || type == "LeakyReLU")
    return leaky(options.number("negative_slope", 0.01));
  if (type == "LeakyHardtanh" || type == "LeakyHardTanh")
    return leakyHardTanh(options);
  if (type == "Hardtanh")
    return [](const Tensor &x) { return map("Clip", {x, -1, 1}); };
  if (type == "SiLU")
    return [](const Tensor &x) { return x * map("Sigmoid", {x}); };
  if (type != "Fasttanh")
    refuse("the activation \"", type, "\" is not supported; train the capture with another");
  return fastTanh;
}

Activation activationFor(const Json &setting) {
  Json object = setting.is_string() ? Json{{"type", setting}} : setting;
  Options options(object);
  Activation activation = activationOf(options);
  options.refuseUnread();
  return activation;
}

} // namespace benday::formats::nam
