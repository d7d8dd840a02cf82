// The tensor operations that compute: elementwise functions, reductions and products.

#include "Operations.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

static bool isTensorFlow(Call &call) { return call.version().major < 3; }
static Tensors twoOperands(Call &call) { return operands(call, {{"x2", "y", "b"}}); }
static DType floatTypeFor(DType dtype) { return isFloat(dtype) ? dtype : DType::Float32; }
static DType numberTypeFor(DType dtype) { return dtype == DType::Bool ? DType::Int32 : dtype; }

static DType quotientType(Call &call, DType dtype) {
  bool needsDouble = isTensorFlow(call) && !isFloat(dtype) && infoOf(dtype).bytes >= 4;
  return needsDouble ? DType::Float64 : floatTypeFor(dtype);
}

/// Keras 3 adds and multiplies bools and short integers as int32.
static DType totalType(Call &call, DType dtype) {
  return !isTensorFlow(call) && !isFloat(dtype) && infoOf(dtype).bytes < 4 ? DType::Int32 : dtype;
}

static Tensor reduction(Call &call, std::string_view type, const Tensor &x, DType dtype) {
  Ints axes = call.integers("axis", axisRange(0, x.rank()));
  bool keepsAxes = call.flag("keepdims", false);
  return computeAs(dtype, {cast(x, dtype)},
                   [&](const Tensors &xs) { return reduce(type, xs[0], axes, keepsAxes); });
}

/// TensorFlow's mean of integers is an integer, from a sum in 64 bits.
static Tensor mean(Call &call) {
  Tensor x = operand(call);
  if (isFloat(x.dtype) || !isTensorFlow(call))
    return reduction(call, "ReduceMean", x, floatTypeFor(x.dtype));
  return cast(reduction(call, "ReduceMean", x, DType::Int64), x.dtype);
}

static Tensor product(Call &call) {
  Tensor x = operand(call);
  return reduction(call, "ReduceProd", x,
                   call.has("dtype") ? dtypeNamed(call.word("dtype")) : totalType(call, x.dtype));
}

/// TensorFlow's division that keeps integers: its op truncates, and its function rounds down.
static Tensor divideInType(Call &call) {
  Tensors both = twoOperands(call);
  DType dtype = jointType(both);
  bool roundsDown = !isFloat(dtype) && call.word("function", "") == "compat.v1.div";
  return computeAs(dtype, both, [&](const Tensors &xs) {
    return (roundsDown ? xs[0] - map("Mod", {xs[0], xs[1]}) : xs[0]) / xs[1];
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

static Tensor matrixProduct(Call &call) {
  Tensors both = twoOperands(call);
  for (auto [x, side] : {std::pair(&both[0], "a"), std::pair(&both[1], "b")}) {
    requireRank(*x, 2, x->rank());
    bool isAdjoint = call.flag(text("adjoint_", side), false);
    if (call.flag(text("transpose_", side), false) || isAdjoint)
      *x = moveAxis(*x, -1, -2);
  }
  // A column of the one times a row of the other has the shape of the product.
  Sizes shape = (slice(both[0], -1, 0, 1) * slice(both[1], -2, 0, 1)).shape;
  bool widens = !isTensorFlow(call) && both[0].dtype == DType::Int8 && both[1].dtype == DType::Int8;
  return computeAs(widens ? DType::Int32 : jointType(both), both,
                   [&](const Tensors &xs) { return node("MatMul", xs, shape); });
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
  if (call.flag("Truncate", false))
    call.refuseValue("Truncate");
  Tensor x = operand(call), y = cast(x, dtypeNamed(call.word("dtype")));
  return y.dtype == x.dtype ? x : y.withMask({});
}

using Spellings = std::initializer_list<std::pair<const char *, const char *>>;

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

  void addArithmetic(const char *name, const Binary &formula) {
    add(name, [=](Call &call) {
      Tensors both = twoOperands(call);
      return computeAs(jointType(both), both,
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

  for (auto [name, type] : Spellings{{"Equal", "Equal"},
                                     {"Greater", "Greater"},
                                     {"Less", "Less"},
                                     {"GreaterEqual", "GreaterOrEqual"},
                                     {"LessEqual", "LessOrEqual"}})
    ops.addComparison(name,
                      [type](const Tensor &a, const Tensor &b) { return compare(type, a, b); });
  ops.addComparison("NotEqual", notEqual);
  for (auto [name, type] : Spellings{{"LogicalAnd", "And"}, {"LogicalOr", "Or"}})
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
  ops.addUnary("Relu", [](Call &, const Tensor &x) {
    return isFloat(x.dtype) ? map("Relu", {x}) : map("Max", {x, 0});
  });
  ops.addUnary("Relu6", [](Call &, const Tensor &x) { return map("Clip", {x, 0, 6}); });
  ops.addUnary("Square", [](Call &, const Tensor &x) { return x * x; }, numberTypeFor);
  ops.add("LogicalNot", [](Call &call) { return map("Not", {cast(operand(call), DType::Bool)}); });

  for (const char *name : {"Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Reciprocal", "Sigmoid",
                           "Sin", "Softplus", "Softsign", "Sqrt", "Tanh"})
    ops.addFunction(name, plain(name));
  for (auto [name, activation] : Spellings{{"Selu", "selu"},
                                           {"Silu", "silu"},
                                           {"HardSigmoid", "hard_sigmoid"},
                                           {"HardSilu", "hard_silu"}})
    ops.addFunction(name, [activation](Call &call, const Tensor &x) {
      return applyActivation(activation, x, call.version());
    });
  ops.addFunction("Rsqrt", [](Call &, const Tensor &x) { return 1 / map("Sqrt", {x}); });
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
  ops.addFunction("LogSoftmax", [](Call &call, const Tensor &x) {
    Ints axes = softmaxAxes(call, x);
    if (axes.size() != 1)
      call.refuseValue("axis", "name one axis");
    Tensor y = applyActivation("log_softmax", moveAxis(x, axes[0], -1), call.version());
    return moveAxis(y, -1, axes[0]);
  });
}

static void addReductions(OperationTable &ops) {
  for (auto [name, type] : Spellings{{"All", "ReduceMin"}, {"Any", "ReduceMax"}})
    ops.add(name, [type](Call &call) { return reduction(call, type, operand(call), DType::Bool); });
  for (auto [name, type] : Spellings{{"Min", "ReduceMin"}, {"Max", "ReduceMax"}})
    ops.add(name, [type](Call &call) {
      Tensor x = operand(call);
      return reduction(call, type, x, x.dtype);
    });
  ops.add("Sum", [](Call &call) {
    Tensor x = operand(call);
    return reduction(call, "ReduceSum", x, totalType(call, x.dtype));
  });
  ops.add("Mean", mean);
  ops.add("Prod", product);
}

void addArithmeticOperations(LayerTable &layers) {
  OperationTable ops(layers);
  addBinaryOperations(ops);
  addUnaryOperations(ops);
  addReductions(ops);
  ops.add("Clip", clipValues);
  ops.add("Matmul", matrixProduct);
  ops.add("SelectRows", [](Call &call) { return choose(call, /*choosesRows=*/true); });
  ops.add("Where", [](Call &call) { return choose(call, /*choosesRows=*/false); });

  addOperation(layers, "Cast", convert, Masks::SetByLayer);
}

} // namespace benday::formats::keras
