// The tensor operations that look along axes: reductions, running sums and sorting.

#include "../GraphWriter.h"
#include "Composites.h"
#include "Operations.h"

#include "benday/Support/Error.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// Takes the operand and the axes, and keeps those in its result.
using Reduction = std::function<Tensor(const Tensor &, const Ints &)>;

static Reduction plainReduction(const char *type) {
  return [type](const Tensor &x, const Ints &axes) { return reduce(type, x, axes, true); };
}

static Tensor reduction(Call &call, const Reduction &formula, const Tensor &x, DType dtype) {
  Ints axes = x.axes(call.integers(call.has("axes") ? "axes" : "axis", axisRange(0, x.rank())));
  Ints dropped = call.flag("keepdims", false) ? Ints() : axes;
  return computeAs(dtype, {cast(x, dtype)},
                   [&](const Tensors &xs) { return squeeze(formula(xs[0], axes), dropped); });
}

static Tensor varianceOver(const Tensor &x, const Ints &axes) {
  Tensor centred = x - reduce("ReduceMean", x, axes, true);
  return reduce("ReduceMean", centred * centred, axes, true);
}

static Tensor sumOfNumbers(const Tensor &x, const Ints &axes) {
  return reduce("ReduceSum", where(compare("Equal", x, x), x, 0), axes, true);
}

/// TensorFlow's mean of integers is an integer, from a sum in 64 bits.
static Tensor mean(Call &call) {
  Tensor x = operand(call);
  if (isFloat(x.dtype) || !isTensorFlow(call))
    return reduction(call, plainReduction("ReduceMean"), x, floatTypeFor(x.dtype));
  return cast(reduction(call, plainReduction("ReduceMean"), x, DType::Int64), x.dtype);
}

static Tensor weightedMean(Call &call) {
  Tensor x = operand(call), weights = call.optionalTensor(1, {"weights"});
  if (!weights)
    return mean(call);
  DType dtype = floatTypeFor(jointType({x, weights}));
  auto formula = [&](const Tensor &values, const Ints &axes) {
    Tensor own = cast(weights, values.dtype);
    own = fullLike(values, 1, values.dtype) *
          (own.rank() < x.rank() ? alongAxes(own, axes, x.rank()) : own);
    Tensor total = reduce("ReduceSum", values * own, axes, true);
    return total / reduce("ReduceSum", own, axes, true);
  };
  return reduction(call, formula, x, dtype);
}

/// Of vectors, and Frobenius's of matrices.
static Tensor norm(Call &call) {
  Tensor x = operand(call);
  const Json *given = call.find("ord");
  bool isPlain = !given || *given == "euclidean" || *given == "fro";
  double order = isPlain ? 2 : call.number("ord");
  auto formula = [&](const Tensor &values, const Ints &axes) {
    if (!isPlain && axes.size() > 1 && (call.has("axis") || !isTensorFlow(call)))
      call.refuseValue("ord", "take the norm along one axis");
    Tensor sizes = map("Abs", {values});
    if (std::isinf(order))
      return reduce(order > 0 ? "ReduceMax" : "ReduceMin", sizes, axes, true);
    if (order == 1 || order == 2)
      return reduce(order == 1 ? "ReduceL1" : "ReduceL2", sizes, axes, true);
    if (order == 0)
      return reduce("ReduceSum", cast(notEqual(values, 0), values.dtype), axes, true);
    return map("Pow", {reduce("ReduceSum", map("Pow", {sizes, order}), axes, true), 1 / order});
  };
  return reduction(call, formula, x, floatTypeFor(x.dtype));
}

static Tensor placeOfExtreme(Call &call, const char *type) {
  Tensor given = operand(call);
  auto [x, axis] = withAxis(call, workingCopies({given}, given.dtype)[0], 0);
  Sizes shape = x.shape;
  shape[axis] = 1;
  Tensor places = node(type, {x}, shape, {{"axis", axis}});
  places.dtype = DType::Int64;
  places = call.flag("keepdims", false) ? unsqueeze(places, axisRange(x.rank(), given.rank()))
                                        : squeeze(places, {axis});
  return cast(places,
              typeOption(call, isTensorFlow(call) ? DType::Int64 : DType::Int32, "output_type"));
}

/// ONNX has no such operator before opset 26.
static Tensor runningProduct(const Tensor &x, std::int64_t axis, bool isExclusive,
                             bool isReversed) {
  GraphWriter &graph = *x.graph;
  Tensor steps = moveAxis(x, axis, 0);
  auto names = graph.scan({fullLike(pick(steps, 0, 0), 1, x.dtype).name()}, {steps.name()},
                          isReversed, [&](const auto &given) {
                            std::string next = graph.node("Mul", given);
                            return std::vector{next, isExclusive ? given[0] : next};
                          });
  return moveAxis({&graph, names[1], x.dtype, steps.shape}, 0, axis);
}

static Tensor cumulative(Call &call, Tensor (*running)(const Tensor &, std::int64_t, bool, bool)) {
  Tensor given = operand(call);
  DType dtype = numberTypeFor(typeOption(call, given.dtype));
  return computeAs(dtype, {cast(given, dtype)}, [&](const Tensors &xs) {
    auto [x, axis] = withAxis(call, xs[0], 0);
    return running(x, axis, call.flag("exclusive", false), call.flag("reverse", false));
  });
}

/// The first `count` values in order, and their places. Without a count, all.
static Tensors inOrder(const Tensor &x, std::int64_t axis, bool isFalling,
                       std::optional<std::int64_t> count = {}) {
  Sizes shape = x.shape;
  shape[axis] = count ? *count : shape[axis];
  Tensors best = nodes("TopK",
                       {workingCopies({x}, x.dtype)[0],
                        count ? constantInts(*x.graph, {*count}) : sizesOf(x, axis, axis + 1)},
                       {shape, shape}, {{"axis", axis}, {"largest", std::int64_t(isFalling)}});
  best[1].dtype = DType::Int64;
  return {cast(best[0], x.dtype), cast(best[1], DType::Int32)};
}

static Tensors sortOperand(Call &call) {
  call.ignore({"stable"});
  auto [x, axis] = withAxis(call, operand(call), -1);
  return inOrder(x, axis, call.word("direction", "ASCENDING") == "DESCENDING");
}

static Tensors topValues(Call &call) {
  call.ignore({"sorted"});
  Tensor x = operand(call);
  Tensors best = inOrder(x, x.axis(-1), /*isFalling=*/true, call.count("k", 1));
  return {best[0], cast(best[1], typeOption(call, DType::Int32, "index_type"))};
}

/// Joins the `axes` into a last one, and sorts that.
static Tensor sortedRows(const Tensor &x, const Ints &axes) {
  Tensor rows = x;
  std::int64_t moved = 0;
  for (std::int64_t axis : axes)
    rows = moveAxis(rows, axis - moved++, -1);
  std::int64_t last = x.rank() - moved;
  return inOrder(reshape(rows, last, {-1}), last, /*isFalling=*/false)[0];
}

static Tensor medianOver(const Tensor &x, const Ints &axes) {
  Tensor rows = sortedRows(x, axes);
  std::int64_t last = rows.rank() - 1, count = fixedSize(rows, last);
  Tensor lower = pick(rows, last, (count - 1) / 2);
  return unsqueeze((lower + pick(rows, last, count / 2)) / 2, axes);
}

/// `whole` is the level of the greatest element. A level outside the range gives NaN, as does a NaN
/// among the elements. Several levels make a first axis.
static Tensor quantiles(Call &call, double whole) {
  // A model of Keras interpolates linearly whatever this says, unlike the function by itself.
  if (call.word("method", "linear") != "linear")
    call.refuseValue("method", "use the linear method");
  Tensors both = operands(call, {{"q"}});
  const Tensor &x = both[0];
  requireRank(both[1], 0, 1);
  Ints axes = x.axes(call.integers("axis", axisRange(0, x.rank())));
  Ints dropped = call.flag("keepdims", false) ? Ints() : axes;
  return computeAs(floatTypeFor(x.dtype), {x}, [&](const Tensors &xs) {
    Tensor rows = sortedRows(xs[0], axes), levels = castAll({both[1]}, rows.dtype)[0] / whole;
    Tensor isValid =
        map("And", {compare("GreaterOrEqual", levels, 0), compare("LessOrEqual", levels, 1)});
    Tensor places = where(isValid, levels, 0) * double(fixedSize(rows, -1) - 1);
    Tensor below = map("Floor", {places}), lower = takeAlong(rows, below, -1);
    Tensor y = lower + (takeAlong(rows, map("Ceil", {places}), -1) - lower) * (places - below);
    y = unsqueeze(where(isValid, y, NAN), axes);
    Tensor hasNaN = reduce("ReduceMax", notEqual(xs[0], xs[0]), axes, true);
    y = squeeze(where(unsqueeze(hasNaN, axisRange(x.rank(), y.rank())), NAN, y), dropped);
    return levels.rank() == 0 ? y : moveAxis(y, -1, 0);
  });
}

static Tensors moments(Call &call) {
  call.ignore({"synchronized", "shift"});
  Tensor x = operand(call);
  return {reduction(call, plainReduction("ReduceMean"), x, floatTypeFor(x.dtype)),
          reduction(call, varianceOver, x, floatTypeFor(x.dtype))};
}

void addReducingOperations(LayerTable &layers) {
  auto add = [&](const char *name, const Reduction &formula, DType (*resultType)(Call &, DType)) {
    addOperation(layers, name, [=](Call &call) {
      Tensor x = operand(call);
      return reduction(call, formula, x, resultType(call, x.dtype));
    });
  };
  auto sameType = [](Call &, DType dtype) { return dtype; };
  auto floatType = [](Call &, DType dtype) { return floatTypeFor(dtype); };
  for (auto [name, type] : Spellings{{"All", "ReduceMin"}, {"Any", "ReduceMax"}})
    add(name, plainReduction(type), [](Call &, DType) { return DType::Bool; });
  for (auto [name, type] : Spellings{{"Min", "ReduceMin"},
                                     {"Max", "ReduceMax"},
                                     {"Amin", "ReduceMin"},
                                     {"Amax", "ReduceMax"}})
    add(name, plainReduction(type), sameType);
  add(
      "Ptp",
      [](const Tensor &x, const Ints &axes) {
        Tensor most = reduce("ReduceMax", x, axes, true);
        return most - reduce("ReduceMin", x, axes, true);
      },
      sameType);
  add("Sum", plainReduction("ReduceSum"), totalType);
  add("Nansum", sumOfNumbers, totalType);
  add(
      "Nanmean",
      [](const Tensor &x, const Ints &axes) {
        Tensor total = sumOfNumbers(x, axes);
        return total / reduce("ReduceSum", cast(compare("Equal", x, x), x.dtype), axes, true);
      },
      floatType);
  for (auto [name, sign] : {std::pair("Nanmax", 1.0), {"Nanmin", -1.0}})
    add(
        name,
        [sign](const Tensor &x, const Ints &axes) {
          const char *type = sign > 0 ? "ReduceMax" : "ReduceMin";
          if (!isFloat(x.dtype))
            return reduce(type, x, axes, true);
          Tensor isNumber = compare("Equal", x, x),
                 best = reduce(type, where(isNumber, x, -sign * INFINITY), axes, true);
          return where(reduce("ReduceMax", isNumber, axes, true), best, NAN);
        },
        sameType);
  add("Prod", plainReduction("ReduceProd"),
      [](Call &call, DType dtype) { return typeOption(call, totalType(call, dtype)); });
  add("Logsumexp", plainReduction("ReduceLogSumExp"), floatType);
  add("Median", medianOver, floatType);
  add("Var", varianceOver, floatType);
  add(
      "Std", [](const Tensor &x, const Ints &axes) { return map("Sqrt", {varianceOver(x, axes)}); },
      floatType);
  addOperation(layers, "CountNonzero", [](Call &call) {
    return reduction(call, plainReduction("ReduceSum"), cast(operand(call), DType::Bool),
                     typeOption(call, isTensorFlow(call) ? DType::Int64 : DType::Int32));
  });
  addOperation(layers, "Mean", mean);
  addOperation(layers, "Average", weightedMean);
  addOperation(layers, "Norm", norm);
  addOperation(layers, "Quantile", [](Call &call) { return quantiles(call, 1); });
  addOperation(layers, "Percentile", [](Call &call) { return quantiles(call, 100); });
  addListOperation(layers, "Moments", moments);
  addOperation(layers, "Cumsum", [](Call &call) { return cumulative(call, runningSum); });
  addOperation(layers, "Cumprod", [](Call &call) { return cumulative(call, runningProduct); });

  for (auto [name, type] : Spellings{{"Argmax", "ArgMax"}, {"Argmin", "ArgMin"}})
    addOperation(layers, name, [type](Call &call) { return placeOfExtreme(call, type); });
  addOperation(layers, "Sort", [](Call &call) { return sortOperand(call)[0]; });
  addOperation(layers, "Argsort", [](Call &call) { return sortOperand(call)[1]; });
  addListOperation(layers, "TopK", topValues);
}

} // namespace benday::formats::keras
