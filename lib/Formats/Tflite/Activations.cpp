// Activations, norms, and conversions between integers and the numbers that they stand for.

#include "Call.h"

#include <cmath>

namespace benday::formats::tflite {

Tensor activate(const Tensor &x, Activation activation) {
  switch (activation) {
  case Activation::None:
    return x;
  case Activation::Relu:
    return isFloat(x.dtype) ? map("Relu", {x}) : map("Max", {x, 0});
  case Activation::ReluMinus1To1:
    return clip(x, -1, 1);
  case Activation::Relu6:
    return clip(x, 0, 6);
  case Activation::Tanh:
    return map("Tanh", {x});
  }
  return x;
}

static Tensor softmax(Call &call) {
  Tensor x = call.real(0);
  float beta = call.options.number("beta");
  return node("Softmax", {beta == 1 ? x : x * beta}, x.shape);
}

static Tensor prelu(Call &call) {
  Tensor x = call.real(0);
  return where(compare("Less", x, 0), x * call.weight(1), x);
}

static Tensor l2Normalization(Call &call) {
  Tensor x = call.real(0);
  Tensor norm = map("Sqrt", {reduce("ReduceSumSquare", x, {-1}, /*keepsAxes=*/true)});
  return call.activated(x / map("Max", {norm, 1e-6}));
}

static Tensor localResponseNormalization(Call &call) {
  const BuiltinOptions &options = call.options;
  Tensor x = call.real(0);
  requireRank(x, 4, 4);
  std::int64_t size = 2 * options.integer("radius") + 1;
  x = moveAxis(x, -1, 1);
  // ONNX takes the mean of the squares, where TensorFlow takes their sum.
  Attributes attributes{{"size", size},
                        {"alpha", options.number("alpha") * static_cast<float>(size)},
                        {"beta", options.number("beta")},
                        {"bias", options.number("bias")}};
  return moveAxis(node("LRN", {x}, x.shape, attributes), 1, -1);
}

/// Rounds to equal steps from min to max, which are shifted so that 0 is one of the steps.
static Tensor fakeQuant(Call &call) {
  const BuiltinOptions &options = call.options;
  std::int64_t bits = options.count("num_bits");
  float least = options.number("min"), most = options.number("max");
  if (bits > 16 || !(least < most) || options.flag("narrow_range"))
    refuse("only a rising range of at most 16 bits that is not narrow is supported, as in LiteRT; "
           "convert the model again");
  auto steps = static_cast<float>((1 << bits) - 1);
  float scale = (most - least) / steps;
  float zeroPoint = std::round(std::clamp(-least / scale, 0.F, steps));
  float first = -zeroPoint * scale;
  Tensor x = clip(call.real(0), first, (steps - zeroPoint) * scale);
  return map("Floor", {(x - first) * (1 / scale) + 0.5}) * scale + first;
}

static Tensor passAsReal(Call &call) {
  const Value &given = call.value(0);
  // The steps of an int32 are finer than those of a float32.
  if (const Quantization &own = call.declared(0).quantization;
      own.isPerTensor() && call.output().dtype() == DType::Int32)
    return (cast(call.input(0), DType::Float64) - static_cast<double>(own.zeroPoint())) *
           own.scales.front();
  return given.constant ? call.real(0, call.translation.tensorOf(given)) : call.real(0);
}

void addActivationOperators(OperatorTable &ops) {
  for (auto [type, activation] : {std::pair("RELU", Activation::Relu),
                                  {"RELU_N1_TO_1", Activation::ReluMinus1To1},
                                  {"RELU6", Activation::Relu6},
                                  {"TANH", Activation::Tanh}})
    ops.add(type, [=](Call &call) { return activate(call.real(0), activation); });
  for (auto [type, onnxType] :
       {std::pair("LOGISTIC", "Sigmoid"), {"ELU", "Elu"}, {"HARD_SWISH", "HardSwish"}})
    ops.add(type, [=](Call &call) { return map(onnxType, {call.real(0)}); });
  ops.add("RELU_0_TO_1", [](Call &call) { return clip(call.real(0), 0, 1); });
  ops.add("LEAKY_RELU", [](Call &call) {
    return map("LeakyRelu", {call.real(0)}, {{"alpha", call.options.number("alpha")}});
  });
  ops.add("GELU", [](Call &call) {
    std::string approximation = call.options.flag("approximate") ? "tanh" : "none";
    return map("Gelu", {call.real(0)}, {{"approximate", approximation}});
  });
  ops.add("PRELU", prelu);
  ops.add("SOFTMAX", softmax);
  ops.add("LOG_SOFTMAX", [](Call &call) {
    Tensor x = call.real(0);
    return node("LogSoftmax", {x}, x.shape);
  });
  ops.add("L2_NORMALIZATION", l2Normalization);
  ops.add("LOCAL_RESPONSE_NORMALIZATION", localResponseNormalization);

  // Every result is quantized as its tensor is declared, so these two need not do more.
  ops.add("QUANTIZE", passAsReal);
  ops.add("DEQUANTIZE", passAsReal);
  ops.add("FAKE_QUANT", fakeQuant);
  // A sparse constant is made dense wherever it is read.
  ops.add("DENSIFY", [](Call &call) { return call.value(0); });
}

} // namespace benday::formats::tflite
