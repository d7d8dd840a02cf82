#include "Layer.h"

#include <cfloat>
#include <cmath>

namespace benday::formats::ncnn {

static UnaryFormula plain(const char *type, const Attributes &attributes = {}) {
  return [=](Graph &, const Blob &x) { return map(type, {x}, attributes); };
}

static UnaryFormula leakyRelu(float slope) {
  return slope == 0 ? plain("Relu") : plain("LeakyRelu", {{"alpha", slope}});
}

static UnaryFormula clip(float low, float high) {
  return [=](Graph &, const Blob &x) { return map("Clip", {x, low, high}); };
}

static UnaryFormula hardSigmoid(float alpha, float beta) {
  return plain("HardSigmoid", {{"alpha", alpha}, {"beta", beta}});
}

static UnaryFormula gatedBy(const UnaryFormula &gate) {
  return [=](Graph &g, const Blob &x) { return map("Mul", {x, gate(g, x)}); };
}

UnaryFormula fusedActivation(Layer &layer) {
  std::vector<float> arguments = layer.reals(10);
  auto argument = [&](std::size_t index) {
    if (index >= arguments.size())
      refuse("parameter 10 has too few values for the activation in parameter 9");
    return arguments[index];
  };
  switch (layer.choice(9, 7)) {
  case 1:
    return plain("Relu");
  case 2:
    return leakyRelu(argument(0));
  case 3:
    return clip(argument(0), argument(1));
  case 4:
    return plain("Sigmoid");
  case 5:
    return plain("Mish");
  case 6:
    return gatedBy(hardSigmoid(argument(0), argument(1)));
  default:
    return [](Graph &, const Blob &x) { return x; };
  }
}

static Formula parametricRelu(Layer &layer) {
  std::int64_t count = layer.size(0);
  layer.raw("slope", {count});
  return layer.unary([=](Graph &g, const Blob &x) {
    Blob slope = g.weight("slope");
    return map("PRelu", {x, count == 1 ? slope : perChannel(slope, x)});
  });
}

static Formula softmax(Layer &layer) {
  std::int64_t axis = layer.integer(0);
  if (!layer.flag(1) && axis != 0)
    refuse("it lacks 1=1, so it is from a time when ncnn counted its axis in another way");
  return layer.unary(
      [=](Graph &, const Blob &x) { return map("Softmax", {x}, {{"axis", x.axis(axis)}}); });
}

/// Exp, Log and Power first scale and shift their input.
static Formula ofAffine(Layer &layer, const std::function<Blob(const Blob &)> &function) {
  return layer.unary([=, factor = layer.real(1, 1), shift = layer.real(2)](Graph &, const Blob &x) {
    return function(shift == 0 ? scale(x, factor) : scale(x, factor) + shift);
  });
}

/// As the base of Exp and Log, it stands for e.
constexpr float kNaturalBase = -1;

static Formula exponential(Layer &layer) {
  return ofAffine(layer, [base = layer.real(0, kNaturalBase)](const Blob &x) {
    return base == kNaturalBase ? map("Exp", {x}) : map("Pow", {base, x});
  });
}

static Formula logarithm(Layer &layer) {
  return ofAffine(layer, [base = layer.real(0, kNaturalBase)](const Blob &x) {
    return scale(map("Log", {x}), base == kNaturalBase ? 1 : 1 / std::log(base));
  });
}

static Formula gatedLinearUnit(Layer &layer) {
  return layer.unary([given = layer.integer(0)](Graph &, const Blob &x) {
    std::int64_t axis = x.rank() == 1 ? 0 : given;
    Size half = floorDiv(x.size(axis), 2);
    return narrow(x, axis, 0, half) * map("Sigmoid", {narrow(x, axis, half, half)});
  });
}

void addActivationLayers(LayerTable &layers) {
  layers["ReLU"] = [](Layer &l) { return l.unary(leakyRelu(l.real(0))); };
  layers["PReLU"] = parametricRelu;
  layers["Sigmoid"] = [](Layer &l) { return l.unary(plain("Sigmoid")); };
  layers["TanH"] = [](Layer &l) { return l.unary(plain("Tanh")); };
  layers["Swish"] = [](Layer &l) { return l.unary(gatedBy(plain("Sigmoid"))); };
  layers["HardSigmoid"] = [](Layer &l) {
    return l.unary(hardSigmoid(l.real(0, 0.2F), l.real(1, 0.5F)));
  };
  layers["HardSwish"] = [](Layer &l) {
    return l.unary(gatedBy(hardSigmoid(l.real(0, 0.2F), l.real(1, 0.5F))));
  };
  layers["GELU"] = [](Layer &l) {
    return l.unary(plain("Gelu", {{"approximate", l.flag(0) ? "tanh" : "none"}}));
  };
  layers["ELU"] = [](Layer &l) { return l.unary(plain("Elu", {{"alpha", l.real(0, 0.1F)}})); };
  layers["Clip"] = [](Layer &l) { return l.unary(clip(l.real(0, -FLT_MAX), l.real(1, FLT_MAX))); };
  layers["Softmax"] = softmax;
  layers["AbsVal"] = [](Layer &l) { return l.unary(plain("Abs")); };
  layers["BNLL"] = layers["Softplus"] = [](Layer &l) { return l.unary(plain("Softplus")); };
  layers["CELU"] = [](Layer &l) { return l.unary(plain("Celu", {{"alpha", l.real(0, 1)}})); };
  layers["Erf"] = [](Layer &l) { return l.unary(plain("Erf")); };
  layers["Mish"] = [](Layer &l) { return l.unary(plain("Mish")); };
  layers["SELU"] = [](Layer &l) {
    return l.unary(
        plain("Selu", {{"alpha", l.real(0, 1.67326324F)}, {"gamma", l.real(1, 1.050700987F)}}));
  };
  layers["Shrink"] = [](Layer &l) {
    return l.unary(plain("Shrink", {{"bias", l.real(0)}, {"lambd", l.real(1, 0.5F)}}));
  };
  layers["Threshold"] = [](Layer &l) {
    return l.unary([least = l.real(0)](Graph &, const Blob &x) {
      return where(compare("Greater", x, least), 1, 0);
    });
  };
  layers["Exp"] = exponential;
  layers["Log"] = logarithm;
  layers["Power"] = [](Layer &l) {
    return ofAffine(l, [power = l.real(0, 1)](const Blob &x) { return map("Pow", {x, power}); });
  };
  layers["GLU"] = gatedLinearUnit;
}

} // namespace benday::formats::ncnn
