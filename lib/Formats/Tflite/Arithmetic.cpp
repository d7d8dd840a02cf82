// Elementwise arithmetic, comparisons and logic.

#include "Call.h"

#include <numbers>

namespace benday::formats::tflite {

/// For operators that ONNX Runtime has only for wide integers. Floats stay as they are.
static Tensor inWideIntegers(std::string_view type, const Tensors &operands) {
  std::vector<Operand> wide;
  for (const Tensor &x : operands)
    wide.emplace_back(atLeast32Bits(x));
  return cast(map(type, wide), operands.front().dtype);
}

/// With the sign of the divisor.
static Tensor floorMod(const Tensor &a, const Tensor &b) {
  if (!isFloat(a.dtype))
    return map("Mod", {a, b});
  Tensor rest = map("Mod", {a, b}, {{"fmod", std::int64_t{1}}});
  Tensor differs = compare("Less", map("Sign", {rest}) * b, 0);
  return where(differs, rest + b, rest);
}

static Tensor floorDivide(const Tensor &a, const Tensor &b) {
  if (isFloat(a.dtype))
    return map("Floor", {a / b});
  Tensor x = atLeast32Bits(a), y = atLeast32Bits(b), quotient = x / y;
  Tensor isRoundedUp = map("And", {notEqual(quotient * y, x),
                                   map("Xor", {compare("Less", x, 0), compare("Less", y, 0)})});
  return cast(quotient - cast(isRoundedUp, x.dtype), a.dtype);
}

/// ONNX shifts only unsigned integers.
static Tensor rightShift(Call &call) {
  Tensor x = call.input(0);
  if (isFloat(x.dtype) || infoOf(x.dtype).bits > 32)
    refuseDamage(text("it cannot shift ", infoOf(x.dtype).name));
  Tensor places = clip(cast(call.input(1), DType::Float64), 0, infoOf(x.dtype).bits - 1);
  return cast(map("Floor", {cast(x, DType::Float64) / map("Round", {map("Pow", {2, places})})}),
              x.dtype);
}

static Tensor arcTangent(Call &call) {
  Tensor y = call.real(0), x = call.real(1);
  // A reciprocal shows the sign of a zero too.
  auto isNegative = [](const Tensor &z) { return compare("Less", z + 1 / z, 0); };
  Tensor angle = map("Atan", {y / where(compare("Equal", y, 0), 1, x)});
  Tensor turned = where(isNegative(y), angle - std::numbers::pi, angle + std::numbers::pi);
  return where(isNegative(x), turned, angle);
}

static Value multiply(Call &call) {
  const Value &a = call.value(0), &b = call.value(1);
  if (a.imaginary && b.imaginary)
    return {a.tensor * b.tensor - a.imaginary * b.imaginary,
            a.tensor * b.imaginary + a.imaginary * b.tensor};
  return call.activated(inWideIntegers("Mul", {call.number(0), call.number(1)}));
}

static Value castElements(Call &call) {
  const Value &given = call.value(0);
  // Scales play no part in it.
  Tensor y = cast(given.imaginary ? given.tensor : call.input(0), call.output().dtype());
  if (!call.output().isComplex())
    return y;
  return {y, given.imaginary ? given.imaginary : fullLike(y, 0, y.dtype)};
}

static Tensor addAll(Call &call) {
  Tensor sum = call.number(0);
  for (std::size_t index = 1; index < call.inputCount(); ++index)
    sum = sum + call.number(index);
  return sum;
}

static Tensor select(Call &call) {
  Tensor condition = call.input(0), a = call.input(1);
  // In the first version, a vector chooses whole rows.
  if (call.op.type == "SELECT" && condition.rank() == 1 && a.rank() > 1)
    condition = alongAxes(condition, {0}, a.rank());
  return choose(condition, a, call.input(2));
}

static Tensor bucketize(Call &call) {
  std::vector<float> bounds = call.options.numbers("boundaries");
  Tensor x = cast(call.input(0), DType::Float64);
  Tensor all =
      constant(call.graph, Array::copyOf(DType::Float32, {std::ssize(bounds)}, bounds.data()));
  Tensor isPast = map("Not", {compare("Less", unsqueeze(x, {-1}), cast(all, x.dtype))});
  return reduce("ReduceSum", cast(isPast, DType::Int32), {-1}, /*keepsAxes=*/false);
}

void addArithmeticOperators(OperatorTable &ops) {
  using Names = std::initializer_list<std::pair<const char *, const char *>>;
  for (auto [type, onnxType] : Names{{"CEIL", "Ceil"},
                                     {"COS", "Cos"},
                                     {"EXP", "Exp"},
                                     {"FLOOR", "Floor"},
                                     {"LOG", "Log"},
                                     {"ROUND", "Round"},
                                     {"SIN", "Sin"},
                                     {"SQRT", "Sqrt"}})
    ops.add(type, [=](Call &call) { return map(onnxType, {call.real(0)}); });
  for (auto [type, onnxType] :
       Names{{"ABS", "Abs"}, {"NEG", "Neg"}, {"SIGN", "Sign"}, {"LOGICAL_NOT", "Not"}})
    ops.add(type, [=](Call &call) { return map(onnxType, {call.number(0)}); });
  ops.add("RSQRT", [](Call &call) { return 1 / map("Sqrt", {call.real(0)}); });
  ops.add("SQUARE", [](Call &call) {
    Tensor x = call.number(0);
    return x * x;
  });

  for (auto [type, onnxType] : Names{{"ADD", "Add"}, {"SUB", "Sub"}, {"DIV", "Div"}})
    ops.add(type, [=](Call &call) {
      return call.activated(inWideIntegers(onnxType, {call.number(0), call.number(1)}));
    });
  ops.add("MUL", multiply);
  ops.add("ADD_N", addAll);
  ops.add("POW", [](Call &call) { return map("Pow", {call.number(0), call.number(1)}); });
  ops.add("FLOOR_DIV", [](Call &call) { return floorDivide(call.number(0), call.number(1)); });
  ops.add("FLOOR_MOD", [](Call &call) { return floorMod(call.number(0), call.number(1)); });
  ops.add("ATAN2", arcTangent);
  ops.add("SQUARED_DIFFERENCE", [](Call &call) {
    Tensor difference = call.number(0) - call.number(1);
    return difference * difference;
  });
  ops.add("RIGHT_SHIFT", rightShift);

  // These work on the stored elements, whatever their scales.
  for (auto [type, onnxType] : Names{{"MAXIMUM", "Max"}, {"MINIMUM", "Min"}})
    ops.add(type,
            [=](Call &call) { return inWideIntegers(onnxType, {call.input(0), call.input(1)}); });
  for (auto [type, onnxType] :
       Names{{"LOGICAL_AND", "And"}, {"LOGICAL_OR", "Or"}, {"BITWISE_XOR", "BitwiseXor"}})
    ops.add(type, [=](Call &call) { return map(onnxType, {call.input(0), call.input(1)}); });

  auto comparing = [](const char *onnxType, Call &call) {
    return compare(onnxType, atLeast32Bits(call.number(0)), atLeast32Bits(call.number(1)));
  };
  for (auto [type, onnxType] : Names{{"EQUAL", "Equal"},
                                     {"GREATER", "Greater"},
                                     {"GREATER_EQUAL", "GreaterOrEqual"},
                                     {"LESS", "Less"},
                                     {"LESS_EQUAL", "LessOrEqual"}})
    ops.add(type, std::bind_front(comparing, onnxType));
  ops.add("NOT_EQUAL", [=](Call &call) { return map("Not", {comparing("Equal", call)}); });
  ops.add("SELECT", select);
  ops.add("SELECT_V2", select);
  ops.add("CAST", castElements);
  ops.add("BUCKETIZE", bucketize);
}

} // namespace benday::formats::tflite
