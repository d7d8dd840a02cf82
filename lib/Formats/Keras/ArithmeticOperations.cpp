// The tensor operations that compute each element by itself.

#include "Composites.h"
#include "Operations.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

#include <numbers>
#include <numeric>

namespace benday::formats::keras {

static DType quotientType(Call &call, DType dtype) {
  bool needsDouble = isTensorFlow(call) && !isFloat(dtype) && infoOf(dtype).bytes >= 4;
  return needsDouble ? DType::Float64 : floatTypeFor(dtype);
}

static Tensor isNaN(const Tensor &x) { return notEqual(x, x); }

/// With the sign of the divisor.
static Tensor floorModulo(const Tensor &a, const Tensor &b) {
  if (!isFloat(a.dtype))
    return map("Mod", {a, b});
  Tensor rest = map("Mod", {a, b}, {{"fmod", std::int64_t(1)}});
  return where(compare("Less", rest * map("Sign", {b}), 0), rest + b, rest);
}

static Tensor floorQuotient(const Tensor &a, const Tensor &b) {
  return isFloat(a.dtype) ? map("Floor", {a / b}) : (a - map("Mod", {a, b})) / b;
}

/// ONNX shifts unsigned integers only. To keep its sign, a negative number is inverted before and
/// after a shift to the right.
static Tensor shiftBits(const Tensor &x, const Tensor &count, bool isLeft) {
  if (isFloat(x.dtype))
    refuse("it shifts the bits of floats; cast its inputs to integers");
  DType bits = infoOf(x.dtype).bytes == 8 ? DType::UInt64 : DType::UInt32;
  auto shift = [&](const Tensor &value) {
    Attributes direction{{"direction", std::string(isLeft ? "LEFT" : "RIGHT")}};
    return cast(map("BitShift", {cast(value, bits), cast(count, bits)}, direction), x.dtype);
  };
  if (isLeft || x.dtype == bits)
    return shift(x);
  Tensor signs = 0 - cast(compare("Less", x, 0), x.dtype);
  return map("BitwiseXor", {shift(map("BitwiseXor", {x, signs})), signs});
}

/// Near 0, the sum with 1 would lose the digits of `x`.
static Tensor logOfOnePlus(const Tensor &x) {
  Tensor nearZero = 2 * map("Atanh", {x / (x + 2)}), elsewhere = map("Log", {x + 1});
  return where(compare("Less", map("Abs", {x}), 0.5), nearZero, elsewhere);
}

static Tensor logOfSumOfPowers(const Tensor &a, const Tensor &b) {
  Tensor gap = where(compare("Equal", a, b), 0, map("Abs", {a - b}));
  Tensor most = map("Max", {a, b});
  return most + logOfOnePlus(map("Exp", {0 - gap}));
}

/// TensorFlow's division that keeps integers: its op truncates, and its function rounds down.
static Tensor divideInType(Call &call) {
  Tensors both = twoOperands(call);
  DType dtype = jointType(both);
  bool roundsDown = !isFloat(dtype) && call.word("function", "") == "compat.v1.div";
  return computeAs(dtype, both, [&](const Tensors &xs) {
    return roundsDown ? floorQuotient(xs[0], xs[1]) : xs[0] / xs[1];
  });
}

/// With `choosesRows`, a vector of conditions runs along the first axis, as in TensorFlow 1.
static Tensor choose(Call &call, bool choosesRows) {
  Tensors all = operands(call, {{"x1", "x"}, {"x2", "y"}}), choices{all[1], all[2]};
  Tensor condition = cast(all[0], DType::Bool);
  if (choosesRows && condition.rank() == 1)
    condition = unsqueeze(condition, axisRange(1, all[1].rank()));
  return computeAs(jointType(choices), choices,
                   [&](const Tensors &xs) { return where(condition, xs[0], xs[1]); });
}

static Tensor clipValues(Call &call) {
  auto bound = [&](const char *key, const char *keyInTensorFlow) {
    if (!call.has(key) && !call.has(keyInTensorFlow))
      call.refuseValue(key, "give both bounds");
    Tensor given = call.optionalTensor(Call::kByKeyword, {key, keyInTensorFlow});
    return given
               ? given
               : constantFromJson(call.graph(), *call.find(call.has(key) ? key : keyInTensorFlow));
  };
  Tensors all{operand(call), bound("x_min", "clip_value_min"), bound("x_max", "clip_value_max")};
  return computeAs(numberTypeFor(jointType(all)), all, [](const Tensors &xs) {
    if (xs[1].rank() == 0 && xs[2].rank() == 0)
      return map("Clip", {xs[0], xs[1], xs[2]});
    return map("Min", {map("Max", {xs[0], xs[1]}), xs[2]});
  });
}

/// A cast to the same type is the tensor itself, with its mask.
static Tensor convert(Call &call) {
  for (const char *key : {"Truncate", "sparse", "ragged"})
    if (call.flag(key, false))
      call.refuseValue(key);
  Tensor x = operand(call), y = cast(x, typeOption(call, x.dtype));
  return y.dtype == x.dtype ? x : y.withMask({});
}

static Tensor roundValues(Call &call, const Tensor &x) {
  double scale = std::pow(10, call.integer("decimals", 0));
  if (!isFloat(x.dtype) && scale >= 1)
    return x;
  Tensor y = isFloat(x.dtype) ? x : cast(x, DType::Float64);
  return scale == 1 ? map("Round", {y}) : map("Round", {y * scale}) / scale;
}

static Tensor replaceNonFinite(Call &call) {
  Tensor x = operand(call);
  if (x.dtype != DType::Float32 && x.dtype != DType::Float16)
    refuse("it is supported for float32 and float16; cast its input first");
  double most = x.dtype == DType::Float16 ? 65504 : std::numeric_limits<float>::max();
  return computeAs(x.dtype, {x}, [&](const Tensors &xs) {
    Tensor y = where(compare("Equal", xs[0], INFINITY), call.number("posinf", most), xs[0]);
    y = where(compare("Equal", xs[0], -INFINITY), call.number("neginf", -most), y);
    return where(isNaN(xs[0]), call.number("nan", 0), y);
  });
}

static Tensor areClose(Call &call) {
  Tensors both = twoOperands(call);
  both = workingCopies(both, jointType(both));
  const Tensor &a = both[0], &b = both[1];
  Tensor result = compare("Equal", a, b);
  auto tolerance = [&](std::size_t position, const char *key, double fallback) -> Operand {
    Tensor given = call.optionalTensor(position, {key});
    return given ? Operand(cast(given, a.dtype)) : fallback;
  };
  Operand relative = tolerance(2, "rtol", 1e-5), absolute = tolerance(3, "atol", 1e-8);
  bool matchesNaN = call.flag("equal_nan", false);
  if (!isFloat(a.dtype))
    return result;
  // An infinite bound makes NaN of the excess, which is not close.
  Tensor bound = map("Abs", {b}) * relative + absolute;
  result = map("Or", {result, compare("LessOrEqual", map("Abs", {a - b}) - bound, 0)});
  return matchesNaN ? map("Or", {result, map("And", {isNaN(a), isNaN(b)})}) : result;
}

static Tensor addAll(Call &call) {
  Tensors terms = leadingOperands(call);
  return computeAs(jointType(terms), terms, [](const Tensors &xs) {
    return std::accumulate(xs.begin() + 1, xs.end(), xs.front(),
                           [](const Tensor &a, const Tensor &b) { return a + b; });
  });
}

static Tensor addBias(Call &call) {
  Tensors both = operands(call, {{"bias"}});
  return both[0] + alongAxes(castAll({both[1]}, both[0].dtype)[0],
                             {both[0].axis(call.isChannelsFirst() ? 1 : -1)}, both[0].rank());
}

namespace {

/// Adds the entries of operations, by how their result's type follows from their operands'.
class OperationTable {
public:
  using Unary = std::function<Tensor(Call &, const Tensor &)>;
  using Binary = std::function<Tensor(const Tensor &, const Tensor &)>;

  explicit OperationTable(LayerTable &layers) : layers(layers) {}

  void add(const std::string &name, const Operation &operation) {
    addOperation(layers, name, operation);
  }

  /// `resultType` takes the type of the operand. Without it, that stays.
  void addUnary(const char *name, const Unary &formula, DType (*resultType)(DType) = nullptr) {
    add(name, [=](Call &call) {
      Tensor x = operand(call);
      return computeAs(resultType ? resultType(x.dtype) : x.dtype, {x},
                       [&](const Tensors &xs) { return formula(call, xs[0]); });
    });
  }
  void addFunction(const char *name, const Unary &formula) {
    addUnary(name, formula, floatTypeFor);
  }

  /// For a function that has no options.
  void addFormula(const char *name, Tensor (*formula)(const Tensor &)) {
    addFunction(name, [formula](Call &, const Tensor &x) { return formula(x); });
  }
  /// Integers are taken for floats.
  void addTest(const char *name, Tensor (*test)(const Tensor &)) {
    add(name, [test](Call &call) {
      Tensor x = operand(call);
      return test(workingCopies({x}, floatTypeFor(x.dtype))[0]);
    });
  }

  void addArithmetic(const char *name, const Binary &formula,
                     DType (*resultType)(DType) = nullptr) {
    add(name, [=](Call &call) {
      Tensors both = twoOperands(call);
      return computeAs(resultType ? resultType(jointType(both)) : jointType(both), both,
                       [&](const Tensors &xs) { return formula(xs[0], xs[1]); });
    });
  }

  void addComparison(const char *name, const Binary &formula) {
    add(name, [=](Call &call) {
      Tensors both = twoOperands(call);
      both = workingCopies(both, jointType(both));
      return formula(both[0], both[1]);
    });
  }

private:
  LayerTable &layers;
};

} // namespace

static void addBinaryOperations(OperationTable &ops) {
  for (auto [name, type] : Spellings{{"Add", "Add"},
                                     {"Subtract", "Sub"},
                                     {"Multiply", "Mul"},
                                     {"Maximum", "Max"},
                                     {"Minimum", "Min"},
                                     {"Power", "Pow"}})
    ops.addArithmetic(name, [type](const Tensor &a, const Tensor &b) { return map(type, {a, b}); });
  ops.addArithmetic("SquaredDifference",
                    [](const Tensor &a, const Tensor &b) { return (a - b) * (a - b); });
  for (const char *name : {"Divide", "TrueDivide"})
    ops.add(name, [](Call &call) {
      Tensors both = twoOperands(call);
      return computeAs(quotientType(call, jointType(both)), both,
                       [](const Tensors &xs) { return xs[0] / xs[1]; });
    });
  ops.add("Div", divideInType);
  ops.addArithmetic(
      "DivideNoNan",
      [](const Tensor &a, const Tensor &b) {
        Tensor quotient = a / b;
        return where(compare("Equal", b, 0), 0, quotient);
      },
      floatTypeFor);
  ops.addArithmetic("FloorDivide", floorQuotient, numberTypeFor);
  ops.addArithmetic("Mod", floorModulo, numberTypeFor);
  ops.addArithmetic(
      "Fmod",
      [](const Tensor &a, const Tensor &b) {
        return map("Mod", {a, b}, {{"fmod", std::int64_t(1)}});
      },
      numberTypeFor);
  for (auto [name, type] : Spellings{{"Fmax", "Max"}, {"Fmin", "Min"}})
    ops.addArithmetic(name, [type](const Tensor &a, const Tensor &b) {
      Tensor first = where(isNaN(a), b, a);
      return map(type, {first, where(isNaN(b), first, b)});
    });
  ops.addArithmetic("Arctan2", angleOf, floatTypeFor);
  ops.addArithmetic(
      "Heaviside",
      [](const Tensor &x, const Tensor &atZero) {
        Tensor step = cast(compare("Greater", x, 0), x.dtype);
        return where(compare("Equal", x, 0), atZero, step);
      },
      floatTypeFor);
  ops.addArithmetic(
      "Hypot",
      [](const Tensor &a, const Tensor &b) {
        Tensors wide = castAll({a, b}, DType::Float64);
        Tensor square = wide[0] * wide[0];
        return map("Sqrt", {square + wide[1] * wide[1]});
      },
      floatTypeFor);
  ops.addArithmetic("Logaddexp", logOfSumOfPowers, floatTypeFor);
  ops.addArithmetic(
      "Logaddexp2",
      [](const Tensor &a, const Tensor &b) {
        Tensor first = a * std::numbers::ln2;
        return logOfSumOfPowers(first, b * std::numbers::ln2) / std::numbers::ln2;
      },
      floatTypeFor);
  for (const char *name : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"})
    ops.addArithmetic(name, [name](const Tensor &a, const Tensor &b) { return map(name, {a, b}); });
  for (auto [name, isLeft] : {std::pair("LeftShift", true),
                              {"BitwiseLeftShift", true},
                              {"RightShift", false},
                              {"BitwiseRightShift", false}})
    ops.addArithmetic(
        name, [isLeft](const Tensor &a, const Tensor &b) { return shiftBits(a, b, isLeft); });

  for (auto [name, type] : Spellings{{"Equal", "Equal"},
                                     {"Greater", "Greater"},
                                     {"Less", "Less"},
                                     {"GreaterEqual", "GreaterOrEqual"},
                                     {"LessEqual", "LessOrEqual"}})
    ops.addComparison(name,
                      [type](const Tensor &a, const Tensor &b) { return compare(type, a, b); });
  ops.addComparison("NotEqual", notEqual);
  ops.add("Isclose", areClose);
  for (auto [name, type] :
       Spellings{{"LogicalAnd", "And"}, {"LogicalOr", "Or"}, {"LogicalXor", "Xor"}})
    ops.add(name, [type](Call &call) {
      Tensors both = castAll(twoOperands(call), DType::Bool);
      return map(type, {both[0], both[1]});
    });
}

static void addUnaryOperations(OperationTable &ops) {
  auto plain = [](const char *type) {
    return [type](Call &, const Tensor &x) { return map(type, {x}); };
  };
  for (auto [name, type] :
       Spellings{{"Abs", "Abs"}, {"Absolute", "Abs"}, {"Negative", "Neg"}, {"Sign", "Sign"}})
    ops.addUnary(name, plain(type));
  for (const char *name : {"BitwiseInvert", "BitwiseNot"})
    ops.add(name, [](Call &call) {
      Tensor x = operand(call);
      return map(x.dtype == DType::Bool ? "Not" : "BitwiseNot", {x});
    });
  ops.addUnary("Round", roundValues);
  ops.addUnary("Trunc", [](Call &, const Tensor &x) {
    return isFloat(x.dtype) ? map("Sign", {x}) * map("Floor", {map("Abs", {x})}) : x;
  });
  ops.add("NanToNum", replaceNonFinite);
  ops.addTest("Isnan", isNaN);
  ops.addTest("Isinf", [](const Tensor &x) { return compare("Equal", map("Abs", {x}), INFINITY); });
  ops.addTest("Isfinite",
              [](const Tensor &x) { return compare("Less", map("Abs", {x}), INFINITY); });
  ops.addTest("Isposinf", [](const Tensor &x) { return compare("Equal", x, INFINITY); });
  ops.addTest("Isneginf", [](const Tensor &x) { return compare("Equal", x, -INFINITY); });
  ops.addUnary("Relu", [](Call &, const Tensor &x) {
    return isFloat(x.dtype) ? map("Relu", {x}) : map("Max", {x, 0});
  });
  ops.addUnary("Relu6", [](Call &, const Tensor &x) { return map("Clip", {x, 0, 6}); });
  ops.addUnary("Square", [](Call &, const Tensor &x) { return x * x; }, numberTypeFor);
  ops.add("LogicalNot", [](Call &call) { return map("Not", {cast(operand(call), DType::Bool)}); });

  for (const char *name : {"Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor", "Log", "Reciprocal",
                           "Sigmoid", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Tan", "Tanh"})
    ops.addFunction(name, plain(name));
  for (auto [name, type] : Spellings{{"Arccos", "Acos"},
                                     {"Arccosh", "Acosh"},
                                     {"Arcsin", "Asin"},
                                     {"Arcsinh", "Asinh"},
                                     {"Arctan", "Atan"},
                                     {"Arctanh", "Atanh"},
                                     {"Fabs", "Abs"}})
    ops.addFunction(name, plain(type));
  ops.addFormula("Cbrt", [](const Tensor &x) {
    return map("Sign", {x}) * map("Pow", {map("Abs", {x}), 1. / 3});
  });
  ops.addFormula("Deg2rad", [](const Tensor &x) { return x * (std::numbers::pi / 180); });
  ops.addFormula("Rad2deg", [](const Tensor &x) { return x * (180 / std::numbers::pi); });
  ops.addFormula("Erfc", [](const Tensor &x) { return 1 - map("Erf", {x}); });
  ops.addFormula("Exp2", [](const Tensor &x) { return map("Pow", {2, x}); });
  ops.addFormula("Expm1",
                 [](const Tensor &x) { return map("Tanh", {x / 2}) * (map("Exp", {x}) + 1); });
  ops.addFormula("Log10", [](const Tensor &x) { return map("Log", {x}) / std::numbers::ln10; });
  ops.addFormula("Log1p", logOfOnePlus);
  ops.addFormula("Log2", [](const Tensor &x) { return map("Log", {x}) / std::numbers::ln2; });
  ops.addFormula("Rsqrt", [](const Tensor &x) { return 1 / map("Sqrt", {x}); });
  ops.addFormula("Sinc", [](const Tensor &x) {
    Tensor angle = x * std::numbers::pi, ratio = map("Sin", {angle}) / angle;
    return where(compare("Equal", x, 0), 1, ratio);
  });
}

static void addActivationOperations(OperationTable &ops) {
  for (auto [name, activation] : Spellings{{"Selu", "selu"},
                                           {"Silu", "silu"},
                                           {"HardSigmoid", "hard_sigmoid"},
                                           {"HardSilu", "hard_silu"},
                                           {"HardTanh", "hard_tanh"},
                                           {"LogSigmoid", "log_sigmoid"},
                                           {"SparsePlus", "sparse_plus"},
                                           {"SparseSigmoid", "sparse_sigmoid"},
                                           {"TanhShrink", "tanh_shrink"}})
    ops.addFunction(name, [activation](Call &call, const Tensor &x) {
      return applyActivation(activation, x, call.version());
    });
  ops.addFunction("ReLU", rectify);
  ops.addFunction("Celu", [](Call &call, const Tensor &x) {
    return map("Celu", {x}, {{"alpha", float(call.number("alpha", 1))}});
  });
  for (auto [name, isSoft] : {std::pair("HardShrink", false), {"SoftShrink", true}})
    ops.addFunction(name, [isSoft](Call &call, const Tensor &x) {
      auto threshold = float(call.number("threshold", 0.5));
      return map("Shrink", {x}, {{"lambd", threshold}, {"bias", isSoft ? threshold : 0}});
    });
  ops.addFunction("Squareplus", [](Call &call, const Tensor &x) {
    return (x + map("Sqrt", {x * x + call.number("b", 4)})) / 2;
  });
  ops.addFunction("Threshold", [](Call &call, const Tensor &x) {
    return where(compare("LessOrEqual", x, call.number("threshold")), call.number("default_value"),
                 x);
  });
  ops.addFunction("Gelu", [](Call &call, const Tensor &x) {
    bool isApproximate = call.flag("approximate", !isTensorFlow(call));
    return map("Gelu", {x}, {{"approximate", std::string(isApproximate ? "tanh" : "none")}});
  });
  ops.addFunction("Elu", [](Call &call, const Tensor &x) {
    return map("Elu", {x}, {{"alpha", float(call.number("alpha", 1))}});
  });
  ops.addFunction("LeakyRelu", [](Call &call, const Tensor &x) {
    double slope = call.number("negative_slope", call.number("alpha", 0.2));
    return map("LeakyRelu", {x}, {{"alpha", float(slope)}});
  });
  ops.addFunction("Softmax",
                  [](Call &call, const Tensor &x) { return softmax(x, softmaxAxes(call, x)); });
  for (auto [name, activation] :
       Spellings{{"Glu", "glu"}, {"LogSoftmax", "log_softmax"}, {"Sparsemax", "sparsemax"}})
    ops.addFunction(name, [activation](Call &call, const Tensor &x) {
      Ints axes = softmaxAxes(call, x);
      if (axes.size() != 1)
        call.refuseValue("axis", "name one axis");
      Tensor y = applyActivation(activation, moveAxis(x, axes[0], -1), call.version());
      return moveAxis(y, -1, axes[0]);
    });
}

void addArithmeticOperations(LayerTable &layers) {
  OperationTable ops(layers);
  addBinaryOperations(ops);
  addUnaryOperations(ops);
  addActivationOperations(ops);
  ops.add("AddN", addAll);
  ops.add("BiasAdd", addBias);
  ops.add("Clip", clipValues);
  ops.add("SelectRows", [](Call &call) { return choose(call, /*choosesRows=*/true); });
  ops.add("Where", [](Call &call) { return choose(call, /*choosesRows=*/false); });

  for (const char *name : {"Array", "Cast", "ConvertToTensor"})
    addOperation(layers, name, convert, Masks::SetByLayer);
}

} // namespace benday::formats::keras
