#include "Call.h"
#include "Composites.h"
#include "Types.h"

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
  auto distances = [&] { return unsqueeze(stepsBetween(query, value, 1), {0}); };
  if (call.flag("use_causal_mask", false))
    require(compare("GreaterOrEqual", distances(), 0));
  if (call.has("sliding_window"))
    require(compare("Less", map("Abs", {distances()}), double(call.count("sliding_window"))));
  if (Tensor given = call.optionalTensor(Call::kByKeyword, {"attention_mask"}))
    require(given);
  return combined;
}

/// With `isGrouped`, several heads of the queries share one head of the keys and values.
static Tensors multiHeadAttention(Call &call, bool isGrouped) {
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

  std::int64_t heads = call.count(isGrouped ? "num_query_heads" : "num_heads");
  std::int64_t sharedHeads = call.count("num_key_value_heads", heads);
  if (heads % sharedHeads != 0)
    call.refuseValue("num_key_value_heads", "it should divide the count of the queries' heads");
  std::int64_t keySize = call.count(isGrouped ? "head_dim" : "key_dim");
  std::int64_t valueSize = call.count("value_dim", keySize);
  auto projectShared = [&](const char *part, const Tensor &x, std::int64_t size) {
    return repeatEach(project(call, part, x, 1, {sharedHeads, size}), heads / sharedHeads, -2);
  };
  Tensor q = project(call, "query", query, 1, {heads, keySize}) * (1 / std::sqrt(keySize));
  Tensor k = projectShared("key", key, keySize);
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

  Tensor v = projectShared("value", value, valueSize);
  Tensor y = einsum(scores, scoreAxes, v, keyAxes + "nz", queryAxes + "nz");
  if (call.flag("use_gate", false))
    y = y * map("Sigmoid", {project(call, "gate", query, 1, {heads, valueSize})});
  y = project(call, "output", y, 2,
              call.has("output_shape") ? Sizes(call.integers("output_shape")) : query.size(-1));
  y = y.withMask(call.version().isAtLeast(2, 10) ? query.mask() : Tensor());
  // Keras 3 takes the masks off its inputs, and so from the layers that read them later.
  for (const Tensor &input : {query, value, key})
    if (input.attachedMask && call.version().major >= 3 && !isGrouped)
      *input.attachedMask = {};
  return returnsScores ? Tensors{y, scores} : Tensors{y};
}

/// [..., queries, keys, features]: the sum of each query and each key.
static Tensor pairSums(const Tensor &query, const Tensor &key) {
  Tensor rows = unsqueeze(query, {-2});
  return rows + unsqueeze(key, {-3});
}

static Tensor luongScores(Call &call, const Tensor &query, const Tensor &key) {
  auto scaled = [&](const Tensor &x) {
    return call.hasWeight("scale") ? x * call.weight("scale", {}) : x;
  };
  std::string mode = call.word("score_mode", "dot");
  if (mode == "dot")
    return scaled(batchedProduct(query, moveAxis(key, -1, -2)));
  if (mode != "concat")
    call.refuseValue("score_mode");
  Tensor sums = reduce("ReduceSum", map("Tanh", {scaled(pairSums(query, key))}), {-1}, false);
  return sums * call.weight("concat_score_weight", {});
}

static Tensor bahdanauScores(Call &call, const Tensor &query, const Tensor &key) {
  call.ignore({"score_mode"});
  Tensor terms = map("Tanh", {pairSums(query, key)});
  if (call.hasWeight("scale"))
    terms = terms * call.weight("scale", {terms.size(-1)});
  return reduce("ReduceSum", terms, {-1}, false);
}

/// Attention of one head, on a list of the queries, the values and perhaps the keys.
static Tensors attend(Tensor (*score)(Call &, const Tensor &, const Tensor &), Call &call) {
  call.ignore({"use_scale", "dropout"});
  Tensors inputs = castAll(call.inputs(), DType::Float32);
  if (inputs.size() != 2 && inputs.size() != 3)
    refuse("it takes two or three inputs, not ", inputs.size(), "; save the model again");
  const Tensor &query = inputs[0], &value = inputs[1], &key = inputs.back();
  Tensor scores = score(call, query, key);
  Tensor queryMask = call.maskOf(query, 0), isSeen = call.maskOf(value, 1);
  if (isSeen)
    isSeen = unsqueeze(cast(isSeen, DType::Bool), {-2});
  // Up to version 2.12, this could also be an option of the layer.
  if (bool isCausal = call.flag("causal", false); call.flag("use_causal_mask", false) || isCausal) {
    Tensor isPast = compare("GreaterOrEqual", stepsBetween(query, key, -2), 0);
    isSeen = isSeen ? map("And", {isSeen, isPast}) : isPast;
  }
  scores = softmax(isSeen ? where(isSeen, scores, scores - 1e9) : scores, {-1});
  Tensor y = batchedProduct(scores, value);
  if (queryMask)
    y = where(unsqueeze(cast(queryMask, DType::Bool), {-1}), y, 0).withMask(queryMask);
  return call.flag("return_attention_scores", false) ? Tensors{y, scores} : Tensors{y};
}

static Weights scoreWeights(Options &options) {
  Weights weights;
  if (options.flag("use_scale", false))
    weights.push_back({"scale"});
  if (options.word("score_mode", "dot") == "concat")
    weights.push_back({"concat_score_weight"});
  return weights;
}

void addAttentionLayers(LayerTable &layers) {
  layers.add("AdditiveAttention", Masks::SetByLayer, std::bind_front(attend, bahdanauScores),
             scoreWeights);
  layers.add("Attention", Masks::SetByLayer, std::bind_front(attend, luongScores), scoreWeights);
  for (auto [name, isGrouped] :
       {std::pair("MultiHeadAttention", false), {"GroupedQueryAttention", true}})
    layers.add(
        name, Masks::SetByLayer,
        [isGrouped](Call &call) { return multiHeadAttention(call, isGrouped); }, attentionWeights);
}

} // namespace benday::formats::keras
