#include "Call.h"

#include "benday/Support/Error.h"

#include <cmath>

namespace benday::formats::keras {

static Weights attentionWeights(Options &options) {
  Weights weights;
  for (std::string part : {"query", "key", "gate", "value", "output"}) {
    if (part == "gate" && !options.flag("use_gate", false))
      continue;
    weights.push_back({part + "/kernel", part + "_dense"});
    if (options.flag("use_bias", true))
      weights.push_back({part + "/bias", part + "_dense"});
  }
  return weights;
}

/// A Dense from the last `count` axes of `x` to axes of the given `sizes`.
static Tensor project(Call &call, const std::string &part, const Tensor &x, std::int64_t count,
                      const Sizes &sizes) {
  Sizes shape = x.shape.take_back(count);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  Tensor kernel = reshape(call.weight(part + "/kernel", shape), 0, {-1, countOf(sizes)});
  std::int64_t kept = x.rank() - count;
  Tensor y = matMul(count == 1 ? x : reshape(x, kept, {-1}), kernel);
  if (call.flag("use_bias", true))
    y = y + reshape(call.weight(part + "/bias", sizes), 0, {-1});
  return reshape(y, kept, sizes);
}

/// 0, 1, 2 and so on, for each position along axis 1.
static Tensor positions(const Tensor &x) {
  GraphWriter &graph = *x.graph;
  return node("Range",
              {scalar(graph, 0, DType::Int64), squeeze(sizesOf(x, 1, 2), {0}),
               scalar(graph, 1, DType::Int64)},
              {x.size(1)});
}

/// Which keys each query may see, as [batch, queries..., keys...]. Absent if all.
static Tensor attentionMask(Call &call, const Tensor &query, const Tensor &value,
                            const Tensor &key) {
  Tensor combined;
  auto require = [&](const Tensor &mask) {
    combined = combined ? map("And", {combined, cast(mask, DType::Bool)}) : cast(mask, DType::Bool);
  };
  auto requireSteps = [&](const char *keyword, const Tensor &x, std::int64_t addedAxis) {
    Tensor mask = call.optionalTensor(Call::kByKeyword, {keyword});
    if (!mask && call.version().isAtLeast(2, 10))
      mask = x.mask();
    if (mask)
      require(unsqueeze(mask, {addedAxis}));
  };
  requireSteps("query_mask", query, -1);
  requireSteps("value_mask", value, -2);
  requireSteps("key_mask", key, -2);
  auto distances = [&] {
    return unsqueeze(unsqueeze(positions(query), {1}) - positions(value), {0});
  };
  if (call.flag("use_causal_mask", false))
    require(compare("GreaterOrEqual", distances(), 0));
  if (call.has("sliding_window"))
    require(compare("Less", map("Abs", {distances()}), double(call.count("sliding_window"))));
  if (Tensor given = call.optionalTensor(Call::kByKeyword, {"attention_mask"}))
    require(given);
  return combined;
}

static Tensors multiHeadAttention(Call &call) {
  call.ignore({"query_shape", "key_shape", "value_shape", "flash_attention"});
  Tensor query = cast(call.tensor(0, {"query"}), DType::Float32);
  Tensor value = cast(call.tensor(1, {"value"}), DType::Float32);
  Tensor key = call.optionalTensor(2, {"key"});
  key = key ? cast(key, DType::Float32) : value;
  requireRank(query, 3, 8);
  std::int64_t rank = query.rank();
  requireRank(value, rank, rank);
  requireRank(key, rank, rank);
  Ints axes = query.axes(call.integers("attention_axes", axisRange(1, rank - 1)));
  if (axes.empty() || axes.back() == rank - 1)
    call.refuseValue("attention_axes");

  // A letter for each axis of the queries, in capitals where the keys have their own.
  std::string queryAxes, keyAxes, sharedAxes, queryPositions, keyPositions;
  for (std::int64_t axis = 0; axis < rank - 1; ++axis) {
    bool attends = std::ranges::count(axes, axis) > 0;
    queryAxes += char('a' + axis);
    keyAxes += char((attends ? 'A' : 'a') + axis);
    (attends ? queryPositions : sharedAxes) += queryAxes.back();
    if (attends)
      keyPositions += keyAxes.back();
  }
  std::string scoreAxes = sharedAxes + "n" + queryPositions + keyPositions;

  std::int64_t heads = call.count("num_heads"), keySize = call.count("key_dim");
  Sizes valueSizes{heads, call.count("value_dim", keySize)};
  Tensor q = project(call, "query", query, 1, {heads, keySize}) * (1 / std::sqrt(keySize));
  Tensor k = project(call, "key", key, 1, {heads, keySize});
  Tensor scores = einsum(q, queryAxes + "nz", k, keyAxes + "nz", scoreAxes);

  std::int64_t count = std::ssize(axes);
  Tensor mask = attentionMask(call, query, value, key);
  while (mask && mask.rank() < scores.rank())
    mask = unsqueeze(mask, {std::max(-2 * count - 1, -mask.rank() - 1)});
  scores = softmax(mask ? where(mask, scores, -1e9) : scores, axisRange(-count, 0));
  // A query that may see no key gets the mean of all values, except on one path of Keras 3.
  bool returnsScores = call.flag("return_attention_scores", false);
  bool isFused = call.number("dropout", 0) == 0 && !returnsScores && rank == 3;
  if (mask && call.version().major >= 3 && !isFused)
    scores = where(mask, scores, 0);

  Tensor v = project(call, "value", value, 1, valueSizes);
  Tensor y = einsum(scores, scoreAxes, v, keyAxes + "nz", queryAxes + "nz");
  if (call.flag("use_gate", false))
    y = y * map("Sigmoid", {project(call, "gate", query, 1, valueSizes)});
  y = project(call, "output", y, 2,
              call.has("output_shape") ? Sizes(call.integers("output_shape")) : query.size(-1));
  y = y.withMask(call.version().isAtLeast(2, 10) ? query.mask() : Tensor());
  // Keras 3 takes the masks off its inputs, and so from the layers that read them later.
  for (const Tensor &input : {query, value, key})
    if (input.attachedMask && call.version().major >= 3)
      *input.attachedMask = {};
  return returnsScores ? Tensors{y, scores} : Tensors{y};
}

void addAttentionLayers(LayerTable &layers) {
  layers.add("MultiHeadAttention", Masks::SetByLayer, multiHeadAttention, attentionWeights);
}

} // namespace benday::formats::keras
