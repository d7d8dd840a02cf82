// The operators of the domain ai.onnx.ml that prepare a model's features, or pass on its scores.

#include "Scores.h"

namespace benday::importing {

static Tensor extractFeatures(Node &n) {
  Tensor x = n.input(0).rank() == 1 ? unsqueeze(n.input(0), 0) : n.input(0);
  Tensor indices = reshape(n.input(1), product(n.input(1).shape()));
  return take(x, checkedIndices(indices, x.size(-1)), -1);
}

/// `list` has a number for each feature of `x`, or one for all.
static Tensor perFeature(Tensor list, Tensor x) {
  requireRank(x, 1);
  if (list.size(0) == 1)
    return list;
  int64_t axis = std::min<int64_t>(x.rank() - 1, 1);
  if (x.size(axis).isFixed() && x.size(axis) != list.size(0))
    refuse("it has numbers for ", list.size(0), " features, but its input has ", x.size(axis),
           "; pass as many features as the model was fitted on");
  agree(x.builder(), x.size(axis), list.size(0));
  return alongAxis(list, axis, x.rank());
}

static Tensor scaler(Node &n) {
  Tensor x = n.input(0).dtype() == DType::Float64 ? n.input(0) : cast(n.input(0), DType::Float32);
  auto list = [&](const char *name, double fallback) {
    return perFeature(n.makeVector(n.attrOr(name, Numbers{fallback}), x.dtype()), x);
  };
  Tensor offset = list("offset", 0);
  return cast((x - offset) * list("scale", 1), DType::Float32);
}

static Tensor normalizer(Node &n) {
  Tensor x = cast(n.input(0), DType::Float32);
  requireRank(x, 1, 2);
  auto p = n.choice<int64_t>("norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}});
  auto addUp = [](Tensor powers) { return reduceKeepingAxes(Combiner::Sum, powers, -1); };
  Tensor norm = p == 0
                    ? reduceKeepingAxes(Combiner::Max, n.author() == Author::Onnx ? abs(x) : x, -1)
                    : cast(normOf(x, p, addUp), DType::Float32);
  return x / select(equal(norm, 0), 1, norm);
}

/// As `equal`, but NaN matches NaN.
static Tensor matches(Tensor a, Tensor b) {
  return a.isFloat() ? equal(a, b) | (isNaN(a) & isNaN(b)) : equal(a, b);
}

static Tensor imputer(Node &n) {
  Tensor x = n.input(0);
  auto floats = n.attrOr("imputed_value_floats", Numbers());
  Ints integers = n.attr("imputed_value_int64s", Ints());
  if (floats.empty() == integers.empty())
    refuse("it should list its values either as floats or as integers; export the model again");
  Operand lackingFloat = n.attr("replaced_value_float", 0.0);
  Operand lackingInteger = n.attr("replaced_value_int64", 0);
  Tensor lacking = full(n.builder(), x.dtype(), {}, floats.empty() ? lackingInteger : lackingFloat);
  Tensor values =
      floats.empty() ? cast(n.makeVector(integers), x.dtype()) : n.makeVector(floats, x.dtype());
  return select(matches(x, lacking), perFeature(values, x), x);
}

[[noreturn]] static void refuseStrings(const char *what) {
  refuse("its ", what,
         " are strings, which are not supported; encode them as integers before the "
         "model is fitted");
}

static Tensor oneHotEncoder(Node &n) {
  if (!n.has("cats_int64s"))
    refuseStrings("categories");
  Tensor isOwn = equal(unsqueeze(cast(n.input(0), DType::Int64), -1),
                       n.makeVector(n.attr<Ints>("cats_int64s")));
  if (!n.attr("zeros", 1))
    check(reduce(Combiner::Max, isOwn, -1), "a value is none of the categories");
  return cast(isOwn, DType::Float32);
}

/// The "keys" or the "values" of a LabelEncoder.
static Tensor listOf(Node &n, const char *what) {
  if (std::string name = text(what, "_int64s"); n.has(name))
    return n.makeVector(n.attr<Ints>(name));
  if (std::string name = text(what, "_floats"); n.has(name))
    return n.makeVector(n.attr<Numbers>(name), DType::Float32);
  if (n.has(text(what, "_strings")))
    refuseStrings(what);
  return n.attr<Tensor>(text(what, "_tensor"));
}

/// Of equal keys, the last counts.
static Tensor labelEncoder(Node &n) {
  Tensor x = n.input(0), keys = listOf(n, "keys"), values = listOf(n, "values");
  requireRank(keys, 1, 1);
  requireShape(values, keys.shape(), "the list of values");
  n.ignore("default_string");
  Operand ofFloats = n.attr("default_float", -0.0), ofIntegers = n.attr("default_int64", -1);
  Tensor fallback = n.attrOr("default_tensor", full(n.builder(), values.dtype(), {},
                                                    values.isFloat() ? ofFloats : ofIntegers));
  Tensor isKey = matches(unsqueeze(x, -1), keys);
  Tensor place = reduce(Combiner::Max, select(isKey, indexAlong(isKey, -1) + 1, 0), -1);
  return take(concat({reshape(cast(fallback, values.dtype()), 1), values}, 0), max(place, 0), 0);
}

/// Each input is cut, or filled up with zeros, to its stated width.
static Tensor featureVectorizer(Node &n) {
  auto widths = n.attr<Ints>("inputdimensions");
  if (std::ssize(widths) != n.inputCount() || widths.empty() || std::ranges::min(widths) < 0)
    refuse("\"inputdimensions\" should have a width for each input; export the model again");
  Tensors parts;
  for (auto [x, width] : llvm::zip(n.inputs(), widths)) {
    requireRank(x, 1);
    Tensor rows =
        x.rank() == 1 ? unsqueeze(x, 0) : reshape(x, {x.size(0), product(x.shape().drop_front())});
    parts.push_back(padLastAxes(cast(rows, DType::Float32), 0, {0}, {width - rows.size(1)}));
  }
  return concat(parts, 1);
}

/// ONNX's result is a map from labels to scores for each row. Ours is the matrix of those scores.
static Tensor zipMap(Node &n) {
  Tensor scores = samplesOf(n);
  return withShape(scores, {scores.size(0), Classes(n, "classlabels_int64s").count()},
                   "the matrix of scores");
}

void addFeatureOperators(OperatorTable &ops) {
  ops.add("ai.onnx.ml.ArrayFeatureExtractor", 1, extractFeatures);
  ops.add("ai.onnx.ml.Binarizer", 1, [](Node &n) {
    Tensor x = n.input(0);
    return cast(cast(x, DType::Float64) > n.attr("threshold", 0.0), x.dtype());
  });
  ops.add("ai.onnx.ml.FeatureVectorizer", 1, featureVectorizer);
  ops.add("ai.onnx.ml.Imputer", 1, imputer);
  ops.add("ai.onnx.ml.LabelEncoder", 2, labelEncoder);
  ops.add("ai.onnx.ml.Normalizer", 1, normalizer);
  ops.add("ai.onnx.ml.OneHotEncoder", 1, oneHotEncoder);
  ops.add("ai.onnx.ml.Scaler", 1, scaler);
  ops.add("ai.onnx.ml.ZipMap", 1, zipMap);
  for (const char *name : {"Binarizer", "LabelEncoder", "OneHotEncoder"})
    ops.markWithoutGradient(text("ai.onnx.ml.", name));
}

} // namespace benday::importing
