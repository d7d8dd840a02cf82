// Elementwise functions and reductions. The tables are in the order of ncnn's codes.

#include "Layer.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace benday::formats::ncnn {

using BinaryFormula = std::function<Blob(Graph &, const Blob &, const Blob &)>;

/// True of -0 too.
static Blob hasMinusSign(Graph &g, const Blob &x) {
  return g.apply("Less", {g.apply("Min", {x, g.apply("Reciprocal", {x})}), 0.F});
}

/// Divides by the larger of the two, so that there is a gradient on both axes. At the origin the
/// slope and the gradient are 0.
static Blob atan2(Graph &g, const Blob &y, const Blob &x) {
  constexpr float pi = std::numbers::pi_v<float>;
  auto where = [&](const Graph::Operands &operands) { return g.apply("Where", operands); };
  Blob isSteep = g.apply("Greater", {g.apply("Abs", {y}), g.apply("Abs", {x})});
  Blob larger = where({isSteep, y, x});
  larger = where({g.apply("Equal", {larger, 0.F}), INFINITY, larger});
  Blob angle = g.apply("Atan", {g.apply("Div", {where({isSteep, x, y}), larger})});
  Blob halfTurn = where({hasMinusSign(g, y), -pi, pi});
  return where({isSteep, g.apply("Sub", {g.scale(halfTurn, 0.5), angle}),
                where({hasMinusSign(g, x), g.apply("Add", {angle, halfTurn}), angle})});
}

static Blob fmod(Graph &g, const Blob &a, const Blob &b) {
  return g.apply("Mod", {a, b}, {{"fmod", 1}});
}

static Blob logAddExp(Graph &g, const Blob &a, const Blob &b) {
  Blob larger = g.apply("Max", {a, b});
  Blob gap = g.apply("Sub", {g.apply("Min", {a, b}), larger});
  return g.apply("Add", {larger, g.apply("Softplus", {gap})});
}

static Blob floorDivide(Graph &g, const Blob &a, const Blob &b) {
  return g.apply("Floor", {g.apply("Div", {a, b})});
}

/// IEEE's. Taking out even multiples first is exact, and keeps the side to which a tie goes.
static Blob nearestRemainder(Graph &g, const Blob &a, const Blob &b) {
  Blob rest = fmod(g, a, g.scale(b, 2));
  Blob multiple = g.apply("Round", {g.apply("Div", {rest, b})});
  return g.apply("Sub", {rest, g.apply("Mul", {multiple, b})});
}

static BinaryFormula chooseBinary(Layer &layer) {
  auto op = [](const char *type) -> BinaryFormula {
    return [=](Graph &g, const Blob &a, const Blob &b) { return g.apply(type, {a, b}); };
  };
  auto swapped = [](const BinaryFormula &formula) -> BinaryFormula {
    return [=](Graph &g, const Blob &a, const Blob &b) { return formula(g, b, a); };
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
static Blob alignedWith(Graph &g, const Blob &x, const Blob &other) {
  if (x.rank() >= other.rank() || x.shape == Shape{1})
    return x;
  if (x.rank() == 1 && x.size(0) != other.size(0) && fixed(x.size(0)) != fixed(other.size(0)))
    return x;
  Shape shape = x.shape;
  shape.resize(other.rank(), 1);
  return g.reshape(x, shape);
}

static Formula binaryOp(Layer &layer) {
  BinaryFormula formula = chooseBinary(layer);
  float scalar = layer.real(2);
  if (layer.flag(1))
    return layer.unary([=](Graph &g, const Blob &x) { return formula(g, x, g.floats({scalar})); });
  return layer.merging(2, 2, [=](Graph &g, const Blobs &in) {
    Blob a = alignedWith(g, in[0], in[1]);
    return formula(g, a, alignedWith(g, in[1], in[0]));
  });
}

/// ONNX lacks expm1 and log1p. These forms keep the digits of a small argument as they would.
static Blob expMinusOne(Graph &g, const Blob &x) {
  Blob sum = g.apply("Add", {g.apply("Exp", {x}), 1.F});
  return g.apply("Mul", {g.apply("Tanh", {g.scale(x, 0.5)}), sum});
}

static Blob logOnePlus(Graph &g, const Blob &x) {
  Blob isSmall = g.apply("Less", {g.apply("Abs", {x}), 0.5F});
  Blob small = g.apply("Where", {isSmall, x, 0.F});
  Blob half = g.apply("Atanh", {g.apply("Div", {small, g.apply("Add", {small, 2.F})})});
  return g.apply("Where", {isSmall, g.scale(half, 2), g.apply("Log", {g.apply("Add", {x, 1.F})})});
}

static Formula unaryOp(Layer &layer) {
  auto op = [](const char *type) -> UnaryFormula {
    return [=](Graph &g, const Blob &x) { return g.apply(type, {x}); };
  };
  auto square = [](Graph &g, const Blob &x) { return g.apply("Mul", {x, x}); };
  auto inverseRoot = [](Graph &g, const Blob &x) {
    return g.apply("Reciprocal", {g.apply("Sqrt", {x})});
  };
  auto log10 = [](Graph &g, const Blob &x) {
    return g.scale(g.apply("Log", {x}), std::numbers::log10e_v<float>);
  };
  auto truncate = [](Graph &g, const Blob &x) {
    Blob isNegative = g.apply("Less", {x, 0.F});
    return g.apply("Where", {isNegative, g.apply("Ceil", {x}), g.apply("Floor", {x})});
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
  return layer.merging(2, Layer::kAny, [=](Graph &g, const Blobs &in) {
    Blob result = g.scale(in[0], factors[0]);
    for (std::size_t index = 1; index < in.size(); ++index) {
      requireShape(in[index], in[0].shape, "an input");
      result = g.apply(type, {result, g.scale(in[index], factors[index])});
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
  return layer.unary([=](Graph &g, const Blob &x) {
    Ints all(x.rank());
    std::iota(all.begin(), all.end(), 0);
    bool takesAll = reducesAll || x.rank() == 1;
    if (!takesAll && axes.empty())
      refuse("it names no axis of ", toString(x.shape), " to reduce");
    return g.scale(g.reduce(type, x, takesAll ? all : axes, keepsAxes), factor);
  });
}

void addArithmeticLayers(LayerTable &layers) {
  layers["BinaryOp"] = binaryOp;
  layers["UnaryOp"] = unaryOp;
  layers["Eltwise"] = eltwise;
  layers["Reduction"] = reduction;
  layers["Dropout"] = [](Layer &l) {
    return l.unary([factor = l.real(0, 1)](Graph &g, const Blob &x) { return g.scale(x, factor); });
  };
}

} // namespace benday::formats::ncnn
