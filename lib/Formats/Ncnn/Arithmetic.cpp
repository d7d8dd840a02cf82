// Elementwise functions and reductions. The tables are in the order of ncnn's codes.

#include "Layer.h"

#include <cmath>
#include <numbers>

namespace benday::formats::ncnn {

using BinaryFormula = std::function<Blob(const Blob &, const Blob &)>;

/// True of -0 too.
static Blob hasMinusSign(const Blob &x) {
  return map("Less", {map("Min", {x, map("Reciprocal", {x})}), 0.F});
}

/// Divides by the larger of the two, so that there is a gradient on both axes. At the origin the
/// slope and the gradient are 0.
static Blob atan2(const Blob &y, const Blob &x) {
  constexpr float pi = std::numbers::pi_v<float>;
  auto where = [&](const std::vector<Operand> &operands) { return map("Where", operands); };
  Blob isSteep = map("Greater", {map("Abs", {y}), map("Abs", {x})});
  Blob larger = where({isSteep, y, x});
  larger = where({map("Equal", {larger, 0.F}), INFINITY, larger});
  Blob angle = map("Atan", {map("Div", {where({isSteep, x, y}), larger})});
  Blob halfTurn = where({hasMinusSign(y), -pi, pi});
  return where({isSteep, map("Sub", {scale(halfTurn, 0.5), angle}),
                where({hasMinusSign(x), map("Add", {angle, halfTurn}), angle})});
}

static Blob fmod(const Blob &a, const Blob &b) { return map("Mod", {a, b}, {{"fmod", 1}}); }

static Blob logAddExp(const Blob &a, const Blob &b) {
  Blob larger = map("Max", {a, b});
  Blob gap = map("Sub", {map("Min", {a, b}), larger});
  return map("Add", {larger, map("Softplus", {gap})});
}

static Blob floorDivide(const Blob &a, const Blob &b) { return map("Floor", {map("Div", {a, b})}); }

/// IEEE's. Taking out even multiples first is exact, and keeps the side to which a tie goes.
static Blob nearestRemainder(const Blob &a, const Blob &b) {
  Blob rest = fmod(a, scale(b, 2));
  Blob multiple = map("Round", {map("Div", {rest, b})});
  return map("Sub", {rest, map("Mul", {multiple, b})});
}

static BinaryFormula chooseBinary(Layer &layer) {
  auto op = [](const char *type) -> BinaryFormula {
    return [=](const Blob &a, const Blob &b) { return map(type, {a, b}); };
  };
  auto swapped = [](const BinaryFormula &formula) -> BinaryFormula {
    return [=](const Blob &a, const Blob &b) { return formula(b, a); };
  };
  // clang-format off
  static const std::vector<BinaryFormula> table{
      op("Add"), op("Sub"), op("Mul"), op("Div"), op("Max"), op("Min"), op("Pow"),
      swapped(op("Sub")), swapped(op("Div")), swapped(op("Pow")),
      atan2, swapped(atan2), fmod, swapped(fmod), logAddExp,
      floorDivide, swapped(floorDivide), nearestRemainder, swapped(nearestRemainder)};
  // clang-format on
  return table[layer.choice(0, table.size())];
}

/// Unlike NumPy, ncnn lines up the first axes, unless a vector does not fit the first.
static Blob alignedWith(const Blob &x, const Blob &other) {
  if (x.rank() >= other.rank() || x.shape == Sizes{1})
    return x;
  if (x.rank() == 1 && x.size(0) != other.size(0) && x.size(0).fixed() != other.size(0).fixed())
    return x;
  Sizes shape = x.shape;
  shape.resize(other.rank(), 1);
  return reshape(x, shape);
}

static Formula binaryOp(Layer &layer) {
  BinaryFormula formula = chooseBinary(layer);
  float scalar = layer.real(2);
  if (layer.flag(1))
    return layer.unary([=](Graph &g, const Blob &x) { return formula(x, g.floats({scalar})); });
  return layer.merging(2, 2, [=](Graph &, const Blobs &in) {
    Blob a = alignedWith(in[0], in[1]);
    return formula(a, alignedWith(in[1], in[0]));
  });
}

/// ONNX lacks expm1 and log1p. These forms keep the digits of a small argument as they would.
static Blob expMinusOne(Graph & /*g*/, const Blob &x) {
  Blob sum = map("Add", {map("Exp", {x}), 1.F});
  return map("Mul", {map("Tanh", {scale(x, 0.5)}), sum});
}

static Blob logOnePlus(Graph & /*g*/, const Blob &x) {
  Blob isSmall = map("Less", {map("Abs", {x}), 0.5F});
  Blob small = map("Where", {isSmall, x, 0.F});
  Blob half = map("Atanh", {map("Div", {small, map("Add", {small, 2.F})})});
  return map("Where", {isSmall, scale(half, 2), map("Log", {map("Add", {x, 1.F})})});
}

static Formula unaryOp(Layer &layer) {
  auto op = [](const char *type) -> UnaryFormula {
    return [=](Graph &, const Blob &x) { return map(type, {x}); };
  };
  auto square = [](Graph &, const Blob &x) { return map("Mul", {x, x}); };
  auto inverseRoot = [](Graph &, const Blob &x) { return map("Reciprocal", {map("Sqrt", {x})}); };
  auto log10 = [](Graph &, const Blob &x) {
    return scale(map("Log", {x}), std::numbers::log10e_v<float>);
  };
  auto truncate = [](Graph &, const Blob &x) {
    Blob isNegative = map("Less", {x, 0.F});
    return map("Where", {isNegative, map("Ceil", {x}), map("Floor", {x})});
  };
  // clang-format off
  static const std::vector<UnaryFormula> table{
      op("Abs"), op("Neg"), op("Floor"), op("Ceil"), square, op("Sqrt"), inverseRoot, op("Exp"),
      op("Log"), op("Sin"), op("Cos"), op("Tan"), op("Asin"), op("Acos"), op("Atan"),
      op("Reciprocal"), op("Tanh"), log10, op("Round"), truncate, op("Sign"), expMinusOne,
      op("Sinh"), op("Asinh"), op("Cosh"), op("Acosh"), op("Atanh"), logOnePlus};
  // clang-format on
  return layer.unary(table[layer.choice(0, table.size())]);
}

static Formula eltwise(Layer &layer) {
  std::string type = std::array{"Mul", "Add", "Max"}[layer.choice(0, 3)];
  std::vector<float> factors = layer.reals(1);
  if (type != "Add" || factors.empty())
    factors.assign(layer.inputCount(), 1);
  if (factors.size() < layer.inputCount())
    refuse("parameter 1 should have a coefficient for each of its ", layer.inputCount(), " inputs");
  return layer.merging(2, Layer::kAny, [=](Graph &, const Blobs &in) {
    Blob result = scale(in[0], factors[0]);
    for (std::size_t index = 1; index < in.size(); ++index) {
      requireShape(in[index], in[0].shape, "an input");
      result = map(type, {result, scale(in[index], factors[index])});
    }
    return result;
  });
}

static Formula reduction(Layer &layer) {
  constexpr std::array types{"ReduceSum", "ReduceL1",     "ReduceSumSquare", "ReduceMean",
                             "ReduceMax", "ReduceMin",    "ReduceProd",      "ReduceL1",
                             "ReduceL2",  "ReduceLogSum", "ReduceLogSumExp"};
  const char *type = types[layer.choice(0, types.size())];
  bool reducesAll = layer.flag(1, true);
  float factor = layer.real(2, 1);
  Ints axes = layer.integers(3);
  bool keepsAxes = layer.flag(4);
  if (!layer.flag(5) && !axes.empty())
    refuse("it lacks 5=1, so it is from a time when ncnn counted its axes in another way");
  return layer.unary([=](Graph &, const Blob &x) {
    bool takesAll = reducesAll || x.rank() == 1;
    if (!takesAll && axes.empty())
      refuse("it names no axis of ", toString(x.shape), " to reduce");
    std::set<std::int64_t> distinct;
    for (std::int64_t axis : takesAll ? axisRange(0, x.rank()) : axes)
      distinct.insert(x.axis(axis));
    Blob y = reduce(type, x, {distinct.begin(), distinct.end()}, keepsAxes);
    return scale(y.rank() == 0 ? reshape(y, 1) : y, factor);
  });
}

void addArithmeticLayers(LayerTable &layers) {
  layers["BinaryOp"] = binaryOp;
  layers["UnaryOp"] = unaryOp;
  layers["Eltwise"] = eltwise;
  layers["Reduction"] = reduction;
  layers["CumulativeSum"] = [](Layer &l) {
    return l.unary([axis = l.integer(0)](Graph &g, const Blob &x) {
      return node("CumSum", {x, g.integer(x.rank() == 1 ? 0 : x.axis(axis))}, x.shape);
    });
  };
  layers["Dropout"] = [](Layer &l) {
    return l.unary([factor = l.real(0, 1)](Graph &, const Blob &x) { return scale(x, factor); });
  };
}

} // namespace benday::formats::ncnn
