// Elementwise arithmetic, comparisons, and logic.

#include "Operators.h"

#include <numbers>

namespace benday::importing {

Tensor scaled(double factor, Tensor x) {
  if (factor == 1)
    return x;
  return x.isFloat() ? factor * x : cast(factor * cast(x, DType::Float64), x.dtype());
}

Tensor weighted(Tensor x, Tensor weights) { return select(equal(weights, 0), 0, x) * weights; }

Tensor roundHalfAway(Tensor x) {
  // Adding a half to every value would round up the last one below a half.
  Tensor nearest = round(x);
  return select(equal(abs(x - nearest), 0.5), round(x + 0.5 * sign(x)), nearest);
}

/// Before opset 7, the second operand may start at `axis` instead of ending with the first.
static Tensor secondOperand(Node &n) {
  Tensor b = n.input(1);
  if (n.opset() >= 7)
    return b;
  n.ignore("broadcast");
  if (!n.has("axis"))
    return b;
  int64_t rank = n.input(0).rank();
  int64_t axis = normalizeAxis(n.attr<int64_t>("axis"), rank);
  return unsqueeze(b, axisRange(b.rank(), rank - axis));
}

static Tensor multiplyOut(Tensor x, int64_t count) {
  if (count == 1)
    return x;
  Tensor half = multiplyOut(x, count / 2);
  return count % 2 == 0 ? half * half : half * half * x;
}

/// Squares and multiplies, since a float cannot hold every int64.
static Tensor integerPower(Tensor base, Tensor exponent) {
  exponent = cast(exponent, DType::Int64);
  // Beyond 63, only the powers of -1, 0 and 1 exist, and parity decides those.
  Tensor count = min(abs(exponent), 62 + (exponent & 1));
  Tensor result = fullLike(base, 1);
  for (int64_t bit = 1; bit < 64; bit *= 2, base = base * base)
    result = select(equal(count & bit, 0), result, result * base);
  return select(exponent < 0, 1 / result, result);
}

static Tensor power(Tensor base, Tensor exponent) {
  if (mlir::TypedAttr splat = splatOf(exponent.value())) {
    auto real = mlir::dyn_cast<mlir::FloatAttr>(splat);
    double value = real ? real.getValueAsDouble()
                        : mlir::cast<mlir::IntegerAttr>(splat).getValue().roundToDouble(
                              infoOf(exponent.dtype()).kind == 'i');
    Tensor x = broadcast(base, jointShape(base.shape(), exponent.shape()));
    if (value >= 1 && value <= 8 && value == std::floor(value))
      return multiplyOut(x, static_cast<int64_t>(value));
    if (value == 0.5 && x.isFloat())
      return sqrt(x);
    if (value == -1 && x.isFloat())
      return 1 / x;
  }
  if (base.isFloat())
    return pow(base, cast(exponent, base.dtype()));
  if (!exponent.isFloat())
    return integerPower(base, exponent);
  return cast(pow(cast(base, DType::Float64), cast(exponent, DType::Float64)), base.dtype());
}

/// The remainder with the sign of `divisor`.
static Tensor flooredRemainder(const Operand &dividend, const Operand &divisor) {
  Tensor rest = dividend % divisor;
  return select(~equal(rest, 0) & ((rest < 0) ^ (divisor < 0)), rest + divisor, rest);
}

// These two go by half the argument, since exp(x) overflows before they do.

static Tensor hyperbolicSine(Tensor x) {
  Tensor up = expm1(0.5 * x), down = expm1(-0.5 * x);
  return 0.5 * (up - down) * (up + down + 2);
}

static Tensor hyperbolicCosine(Tensor x) {
  Tensor spread = expm1(0.5 * x) - expm1(-0.5 * x);
  return 1 + 0.5 * spread * spread;
}

static Tensor inverseSinh(Tensor x) {
  // The function is odd. Selecting the side, unlike abs, keeps the gradient at 0.
  Tensor a = select(x < 0, -x, x);
  Tensor isHuge = a > 1e9;
  Tensor tame = select(isHuge, 1, a);
  Tensor y = select(isHuge, log(max(a, 1)) + std::numbers::ln2,
                    log1p(tame + tame * tame / (1 + sqrt(1 + tame * tame))));
  return select(x < 0, -y, y);
}

static Tensor isInfinite(Node &n) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Tensor x = n.input(0);
  return (equal(x, infinity) & (n.attr("detect_positive", 1) != 0)) |
         (equal(x, -infinity) & (n.attr("detect_negative", 1) != 0));
}

static Tensor bitShift(Node &n) {
  auto direction = n.attr<std::string>("direction");
  if (direction != "LEFT" && direction != "RIGHT")
    refuseChoice("direction", direction);
  return direction == "LEFT" ? n.input(0) << n.input(1) : n.input(0) >> n.input(1);
}

static Tensors terms(Node &n) {
  Tensors all{n.input(0)};
  llvm::append_range(all, n.inputs(1));
  return all;
}

static void addFunctions(OperatorTable &ops) {
  auto unary = [&](llvm::StringRef name, int64_t since, Tensor (*formula)(Tensor)) {
    ops.add(name, since, [formula](Node &n) { return formula(n.input(0)); });
  };
  unary("Neg", 1, [](Tensor x) { return -x; });
  unary("Abs", 1, abs);
  unary("Sign", 9, sign);
  unary("Reciprocal", 1, [](Tensor x) { return 1 / x; });
  unary("Floor", 1, floor);
  unary("Ceil", 1, [](Tensor x) { return -floor(-x); });
  unary("Round", 11, round);
  unary("Sqrt", 1, sqrt);
  unary("Exp", 1, exp);
  unary("Log", 1, log);
  unary("Erf", 9, erf);
  unary("Sin", 7, sin);
  unary("Cos", 7, cos);
  unary("Tan", 7, [](Tensor x) { return sin(x) / cos(x); });
  unary("Asin", 7, [](Tensor x) { return atan2(x, sqrt(1 - x) * sqrt(1 + x)); });
  unary("Acos", 7, [](Tensor x) { return atan2(sqrt(1 - x) * sqrt(1 + x), x); });
  unary("Atan", 7, [](Tensor x) { return atan2(x, 1); });
  unary("Sinh", 9, hyperbolicSine);
  unary("Cosh", 9, hyperbolicCosine);
  unary("Asinh", 9, inverseSinh);
  unary("Acosh", 9, [](Tensor x) { return 2 * inverseSinh(sqrt((x - 1) / 2)); });
  unary("Atanh", 9, [](Tensor x) { return 0.5 * (log1p(x) - log1p(-x)); });
  unary("IsNaN", 9, isNaN);
  unary("Not", 1, [](Tensor x) { return ~x; });
  unary("BitwiseNot", 18, [](Tensor x) { return ~x; });
  for (llvm::StringRef name : {"Sign", "Floor", "Ceil", "Round"})
    ops.markWithoutGradient(name);
  ops.add("IsInf", 10, isInfinite);
  ops.markAsNarrow({"Neg", "Abs", "Sqrt", "Exp", "Log", "Erf", "IsNaN"});
}

static Tensor scaledAdd(Node &n) {
  auto term = [&](int64_t index, llvm::StringRef attribute) {
    Tensor x = n.input(index);
    double scale = n.attr(attribute, 1.0);
    return n.hasInput(index + 2) ? x * cast(reshape(n.input(index + 2), {}), x.dtype())
                                 : scaled(scale, x);
  };
  Tensor first = term(0, "scale0");
  return first + term(1, "scale1");
}

static Tensor normalizeImage(Node &n) {
  Tensor image = n.input(0);
  requireRank(image, 1);
  requireShape(image, setAxes(image.shape(), image.rank() - 1, 3), "the image");
  Tensor x = image.isFloat() ? image : cast(image, DType::Float32);
  auto perChannel = [&](int64_t index) { return cast(reshape(n.input(index), 3), x.dtype()); };
  Tensor centred = x * n.attr("scale", 1.0) - perChannel(1);
  return padLastAxes(
      cast(centred * perChannel(2), image.isFloat() ? image.dtype() : DType::Float16), 0, 0, 1);
}

static void addGraphcoreArithmetic(OperatorTable &ops) {
  auto unary = [&](llvm::StringRef name, Tensor (*formula)(Tensor)) {
    ops.addGraphcore(name, [formula](Node &n) { return formula(n.input(0)); });
  };
  for (llvm::StringRef name : {"Nop", "PrintTensor", "TensorRemap"})
    unary(name, [](Tensor x) { return x; });
  unary("Detach", detach);
  ops.markAsNarrow({"ai.graphcore.Nop", "ai.graphcore.PrintTensor", "ai.graphcore.TensorRemap",
                    "ai.graphcore.Detach"});
  unary("Expm1", expm1);
  unary("Log1p", log1p);
  unary("Round", roundHalfAway);
  unary("NearbyInt", round);
  unary("BitwiseNot", [](Tensor x) { return ~x; });

  auto binary = [&](llvm::StringRef name, Tensor (*formula)(const Operand &, const Operand &)) {
    ops.addGraphcore(name, [formula](Node &n) { return formula(n.input(0), n.input(1)); });
  };
  binary("Atan2", atan2);
  binary("Fmod", operator%);
  binary("Remainder", flooredRemainder);
  binary("BitwiseAnd", operator&);
  binary("BitwiseOr", operator|);
  binary("BitwiseXor", operator^);
  binary("BitwiseXnor", [](const Operand &a, const Operand &b) { return ~(a ^ b); });

  ops.addGraphcore("Scale", [](Node &n) { return scaled(n.attr<double>("scale"), n.input(0)); });
  ops.addGraphcore("ScaledAdd", scaledAdd);
  ops.addGraphcore("IncrementMod", [](Node &n) {
    return (n.input(0) + n.attr<double>("increment")) % n.attr<double>("modulus");
  });
  ops.addGraphcore("NormalizeImage", normalizeImage);
}

void addArithmeticOperators(OperatorTable &ops) {
  addFunctions(ops);
  addGraphcoreArithmetic(ops);

  auto binary = [&](llvm::StringRef name, int64_t since,
                    Tensor (*formula)(const Operand &, const Operand &)) {
    ops.add(name, since, [formula](Node &n) { return formula(n.input(0), secondOperand(n)); });
    ops.markAsNarrow(name);
  };
  binary("Add", 1, operator+);
  binary("Sub", 1, operator-);
  binary("Mul", 1, operator*);
  binary("Div", 1, operator/);
  binary("Equal", 1, equal);
  binary("Less", 1, operator<);
  binary("Greater", 1, operator>);
  binary("LessOrEqual", 12, operator<=);
  binary("GreaterOrEqual", 12, operator>=);
  binary("And", 1, operator&);
  binary("Or", 1, operator|);
  binary("Xor", 1, operator^);
  binary("BitwiseAnd", 18, operator&);
  binary("BitwiseOr", 18, operator|);
  binary("BitwiseXor", 18, operator^);
  ops.add("Pow", 1, [](Node &n) { return power(n.input(0), secondOperand(n)); });
  ops.add("Mod", 10, [](Node &n) {
    return n.attr("fmod", 0) ? n.input(0) % n.input(1) : flooredRemainder(n.input(0), n.input(1));
  });
  ops.add("BitShift", 11, bitShift);
  ops.add("Where", 9, [](Node &n) { return select(n.input(0), n.input(1), n.input(2)); });

  auto variadic = [&](llvm::StringRef name, Tensor (*combine)(const Operand &, const Operand &)) {
    ops.add(name, 1, [combine](Node &n) {
      Tensor result = n.input(0);
      for (Tensor next : n.inputs(1))
        result = combine(result, next);
      return result;
    });
  };
  variadic("Max", max);
  variadic("Min", min);
  ops.markAsNarrow({"Where", "Max", "Min"});
  ops.add("Sum", 1, [](Node &n) { return addAll(terms(n)); });
  ops.add("Mean", 1, [](Node &n) { return addAll(terms(n)) / n.inputCount(); });
}

} // namespace benday::importing
