// The tensor operations that a functional model holds beside its layers: those of `keras.ops`, and
// the functions of TensorFlow that stand for them in Keras 2.

#include "Call.h"
#include "Models.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/StringRef.h"

#include <nlohmann/json.hpp>

#include <numeric>

namespace benday::keras {

std::string operationOfTensorFlow(const std::string &function) {
  static const std::map<std::string, std::string> kRenamed = {
      {"addv2", "Add"},         {"concat", "Concatenate"}, {"div", "Divide"},
      {"eq", "Equal"},          {"mul", "Multiply"},       {"ne", "NotEqual"},
      {"neg", "Negative"},      {"pow", "Power"},          {"realdiv", "Divide"},
      {"reduce_all", "All"},    {"reduce_any", "Any"},     {"reduce_max", "Max"},
      {"reduce_mean", "Mean"},  {"reduce_min", "Min"},     {"reduce_prod", "Prod"},
      {"reduce_sum", "Sum"},    {"sub", "Subtract"},       {"truediv", "Divide"},
      {"clip_by_value", "Clip"}};
  llvm::StringRef name = function;
  for (const char *prefix : {"compat.v1.", "__operators__.", "math.", "nn.", "linalg."})
    name.consume_front(prefix);
  std::string operation = "ops.";
  if (auto renamed = kRenamed.find(name.lower()); renamed != kRenamed.end())
    return operation + renamed->second;
  for (std::size_t i = 0; i < name.size(); ++i)
    if (name[i] != '_')
      operation +=
          i == 0 || name[i - 1] == '_' ? name.substr(i, 1).upper() : name.substr(i, 1).str();
  return LayerTable::find(operation) ? operation : "";
}

/// The operands, of which a TensorFlowOpLayer keeps the constant ones in its config.
static Tensors operands(Call &call, std::size_t count) {
  Tensors all = call.tensors(0, {"x", "x1", "condition"});
  if (call.has("node_def")) {
    for (std::size_t index = 0; index <= all.size() && call.has("constants"); ++index)
      if (const Json &constants = *call.find("constants"); constants.contains(text(index)))
        all.insert(all.begin() + static_cast<std::ptrdiff_t>(index),
                   constant(call.graph(), arrayFromJson(constants[text(index)])));
  } else if (count == 2) {
    all.push_back(call.tensor(1, {"x2", "y", "b"}));
  }
  if (all.size() != count)
    refuse("it takes ", count, " operands, not ", all.size(), "; save the model again");
  return all;
}

static Tensor operand(Call &call) { return operands(call, 1).front(); }
static Tensor floatOperand(Call &call) { return cast(operand(call), DType::Float32); }

/// Gives the tensors one type. A scalar follows the others, as Python's numbers do.
static Tensors promoted(Tensors tensors) {
  auto precedence = [](const Tensor &x) {
    const DTypeInfo &info = infoOf(x.dtype);
    return std::tuple(info.kind == 'f', info.kind != 'b', x.rank() > 0, info.bytes);
  };
  DType dtype = std::ranges::max(tensors, {}, precedence).dtype;
  for (Tensor &x : tensors) {
    if (x.rank() > 0 && infoOf(x.dtype).kind == 'i' && infoOf(dtype).kind == 'u')
      refuse("it mixes signed and unsigned integers; cast them to one type");
    x = cast(x, dtype);
  }
  return tensors;
}

static Tensor reduction(Call &call, std::string_view type, std::optional<DType> dtype) {
  if (call.has("node_def"))
    call.refuseValue("node_def", "use a built-in layer in its place");
  Tensor x = operand(call);
  // Keras adds and multiplies bools and narrow integers as int32.
  bool widens =
      type != "ReduceMax" && type != "ReduceMin" && !isFloat(x.dtype) && infoOf(x.dtype).bytes < 4;
  x = cast(x, dtype.value_or(widens ? DType::Int32 : x.dtype));
  return reduce(type, x, call.integers("axis", axisRange(0, x.rank())),
                call.flag("keepdims", false));
}

static Tensor getItem(Call &call) {
  Tensor x = call.tensor(0);
  call.ignore({"var"});
  const Argument *key = call.argument(1, {"key", "slice_spec"});
  if (!key || !key->literal)
    refuse("it indexes by a tensor, which is not supported; use slices and integers");
  Json items = key->literal->is_array() ? *key->literal : Json::array({*key->literal});
  auto isEllipsis = [](const Json &item) {
    return item.is_object() && item.value("class_name", "") == "__ellipsis__";
  };
  std::int64_t indexed = std::ranges::count_if(
      items, [&](const Json &item) { return !item.is_null() && !isEllipsis(item); });
  std::int64_t skipped = std::max<std::int64_t>(x.rank() - indexed, 0), axis = 0;
  for (const Json &item : items) {
    if (item.is_null()) {
      x = unsqueeze(x, {axis++});
    } else if (isEllipsis(item)) {
      axis += skipped;
    } else if (item.is_number_integer()) {
      x = pick(x, axis, item);
    } else if (item.is_object() && item.value("class_name", "__slice__") == "__slice__") {
      Options range(item.contains("config") ? item["config"] : item);
      auto bound = [&](const char *name) {
        return range.has(name) ? std::optional(range.integer(name)) : std::nullopt;
      };
      x = slice(x, axis++, bound("start"), bound("stop"), range.integer("step", 1));
    } else {
      refuse("it indexes by a tensor or list, which is not supported; use slices and integers");
    }
  }
  return x;
}

static Tensor matrixProduct(Call &call) {
  for (const char *key : {"transpose_a", "transpose_b", "adjoint_a", "adjoint_b"})
    if (call.flag(key, false))
      call.refuseValue(key, "transpose the operand instead");
  Tensors both = promoted(operands(call, 2));
  for (const Tensor &x : both)
    requireRank(x, 2, x.rank());
  // A column of the one times a row of the other has the shape of the product.
  Shape shape = (slice(both[0], -1, 0, 1) * slice(both[1], -2, 0, 1)).shape;
  return node("MatMul", both, shape);
}

static Tensor clipValues(Call &call) {
  Tensor x = floatOperand(call);
  return map("Clip", {x, call.number(call.has("x_min") ? "x_min" : "clip_value_min"),
                      call.number(call.has("x_max") ? "x_max" : "clip_value_max")});
}

static Tensor squeezeAxes(Call &call) {
  Tensor x = operand(call);
  // Without an axis, the result would depend on the size of the batch.
  return squeeze(x, call.integers("axis"));
}

static Tensor reshapeAll(Call &call) {
  Tensor x = operand(call);
  return reshape(x, 0, call.integers(call.has("newshape") ? "newshape" : "shape"));
}

static Tensor transposeAxes(Call &call) {
  Tensor x = operand(call);
  Ints reversed = axisRange(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, call.integers(call.has("axes") ? "axes" : "perm", reversed));
}

static Tensor stack(Call &call) {
  std::int64_t axis = call.integer("axis", 0);
  Tensors parts = promoted(call.inputs());
  for (Tensor &part : parts)
    part = unsqueeze(part, {axis});
  return concat(parts, axis);
}

/// Into a count of equal parts, or at a list of positions. TensorFlow lists their sizes instead.
static Tensors split(Call &call) {
  call.ignore({"function"});
  Tensor x = operand(call);
  std::int64_t axis = call.integer("axis", 0), size = x.size(axis);
  bool listsSizes = call.has("num_or_size_splits");
  std::string key = listsSizes ? "num_or_size_splits" : "indices_or_sections";
  Ints cuts = call.integers(key);
  if (!call.find(key)->is_array()) {
    std::int64_t count = call.count(key);
    if (size == kOpen || size < count || size % count != 0)
      call.refuseValue(key, "split an axis of a fixed size into equal parts");
    cuts.clear();
    for (std::int64_t cut = size / count; cut < size; cut += size / count)
      cuts.push_back(cut);
  } else if (listsSizes) {
    if (cuts.empty() || std::ranges::count(cuts.begin(), cuts.end() - 1, kOpen) > 0)
      call.refuseValue(key, "give every size but the last");
    cuts.pop_back();
    std::partial_sum(cuts.begin(), cuts.end(), cuts.begin());
  }
  Tensors parts;
  std::int64_t start = 0;
  for (std::int64_t cut : cuts)
    parts.push_back(slice(x, axis, std::exchange(start, cut), cut));
  parts.push_back(slice(x, axis, start, {}));
  return parts;
}

static Tensor padWithZeros(Call &call) {
  Tensor x = operand(call);
  if (llvm::StringRef(call.word("mode", "constant")).lower() != "constant")
    call.refuseValue("mode", "pad with zeros");
  if (call.number("constant_values", 0) != 0)
    call.refuseValue("constant_values", "pad with zeros");
  std::string key = call.has("paddings") ? "paddings" : "pad_width";
  Ints margins = call.integers(key);
  if (margins.empty() || std::ssize(margins) != 2 * x.rank() || std::ranges::min(margins) < 0)
    call.refuseValue(key, "give a pair of counts for each axis");
  return pad(x, axisRange(0, x.rank()), margins);
}

static Tensor filledLike(Call &call, double value) {
  Tensor x = operand(call);
  return fullLike(x, value, call.has("dtype") ? dtypeNamed(call.word("dtype")) : x.dtype);
}

static Tensor gelu(Call &call) {
  bool isApproximate = call.flag("approximate", call.version().major >= 3);
  return map("Gelu", {floatOperand(call)},
             {{"approximate", std::string(isApproximate ? "tanh" : "none")}});
}

using Spellings = std::initializer_list<std::pair<const char *, const char *>>;
using Operation = std::function<Tensor(Call &)>;

void addOperations(LayerTable &layers) {
  auto add = [&](const std::string &name, const Operation &operation) {
    layers.add("ops." + name, Masks::Dropped, [operation](Call &call) {
      call.ignore({"function", "dtype"});
      return operation(call);
    });
  };
  auto addBinary = [&](const char *name, const std::function<Tensor(Tensor, Tensor)> &formula) {
    add(name, [formula](Call &call) {
      Tensors both = promoted(operands(call, 2));
      return formula(both[0], both[1]);
    });
  };
  for (auto [name, type] : Spellings{{"Add", "Add"},
                                     {"Subtract", "Sub"},
                                     {"Multiply", "Mul"},
                                     {"Maximum", "Max"},
                                     {"Minimum", "Min"},
                                     {"Power", "Pow"}})
    addBinary(name, [type](const Tensor &a, const Tensor &b) { return map(type, {a, b}); });
  for (const char *name : {"Divide", "TrueDivide"})
    addBinary(name, [](const Tensor &a, const Tensor &b) {
      return isFloat(a.dtype) ? a / b : cast(a, DType::Float32) / cast(b, DType::Float32);
    });
  addBinary("SquaredDifference",
            [](const Tensor &a, const Tensor &b) { return (a - b) * (a - b); });
  for (auto [name, type] : Spellings{{"Equal", "Equal"},
                                     {"Greater", "Greater"},
                                     {"Less", "Less"},
                                     {"GreaterEqual", "GreaterOrEqual"},
                                     {"LessEqual", "LessOrEqual"}})
    addBinary(name, [type](const Tensor &a, const Tensor &b) { return compare(type, a, b); });
  addBinary("NotEqual", notEqual);
  for (auto [name, type] : Spellings{{"LogicalAnd", "And"}, {"LogicalOr", "Or"}})
    addBinary(name, [type](const Tensor &a, const Tensor &b) {
      return map(type, {cast(a, DType::Bool), cast(b, DType::Bool)});
    });
  add("LogicalNot", [](Call &call) { return map("Not", {cast(operand(call), DType::Bool)}); });
  add("Where", [](Call &call) {
    Tensors both = promoted({call.tensor(1, {"x1", "x"}), call.tensor(2, {"x2", "y"})});
    return where(cast(call.tensor(0), DType::Bool), both[0], both[1]);
  });

  for (auto [name, type] :
       Spellings{{"Abs", "Abs"}, {"Absolute", "Abs"}, {"Negative", "Neg"}, {"Sign", "Sign"}})
    add(name, [type](Call &call) { return map(type, {operand(call)}); });
  for (const char *name : {"Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Reciprocal", "Relu",
                           "Sigmoid", "Sin", "Softplus", "Softsign", "Sqrt", "Tanh"})
    add(name, [name](Call &call) { return map(name, {floatOperand(call)}); });
  for (auto [name, activation] : Spellings{{"Relu6", "relu6"},
                                           {"Selu", "selu"},
                                           {"Silu", "silu"},
                                           {"HardSigmoid", "hard_sigmoid"},
                                           {"HardSilu", "hard_silu"}})
    add(name, [activation](Call &call) {
      return applyActivation(activation, floatOperand(call), call.version());
    });
  add("Rsqrt", [](Call &call) { return 1 / map("Sqrt", {floatOperand(call)}); });
  add("Square", [](Call &call) { return operand(call) * operand(call); });
  add("Clip", clipValues);
  add("Gelu", gelu);
  add("Elu", [](Call &call) {
    return map("Elu", {floatOperand(call)}, {{"alpha", float(call.number("alpha", 1))}});
  });
  add("LeakyRelu", [](Call &call) {
    double slope = call.number("negative_slope", call.number("alpha", 0.2));
    return map("LeakyRelu", {floatOperand(call)}, {{"alpha", float(slope)}});
  });
  add("Softmax", [](Call &call) {
    Tensor x = floatOperand(call);
    return softmax(x, softmaxAxes(call, x));
  });
  add("Matmul", matrixProduct);

  auto addReduction = [&](const char *name, const char *type, std::optional<DType> dtype = {}) {
    add(name, [=](Call &call) { return reduction(call, type, dtype); });
  };
  addReduction("All", "ReduceMin", DType::Bool);
  addReduction("Any", "ReduceMax", DType::Bool);
  addReduction("Max", "ReduceMax");
  addReduction("Mean", "ReduceMean", DType::Float32);
  addReduction("Min", "ReduceMin");
  addReduction("Prod", "ReduceProd");
  addReduction("Sum", "ReduceSum");

  add("Cast", [](Call &call) { return cast(operand(call), dtypeNamed(call.word("dtype"))); });
  add("Concatenate",
      [](Call &call) { return concat(promoted(call.inputs()), call.integer("axis", 0)); });
  add("ExpandDims", [](Call &call) { return unsqueeze(operand(call), call.integers("axis")); });
  add("GetItem", getItem);
  add("OnesLike", [](Call &call) { return filledLike(call, 1); });
  add("Pad", padWithZeros);
  add("Reshape", reshapeAll);
  layers.add("ops.Split", Masks::Dropped, split);
  add("Squeeze", squeezeAxes);
  add("Stack", stack);
  add("Transpose", transposeAxes);
  add("ZerosLike", [](Call &call) { return filledLike(call, 0); });
}

} // namespace benday::keras
