// ONNX Runtime's attention. Within this file, queries, keys and values are [batch, head, step,
// feature], and scores are [batch, head, query, key].

#include "Operators.h"
#include "Quantization.h"

#include <cfloat>

namespace benday::importing {

/// Refuses an attribute that turns on what is not supported.
template <typename T>
static void requireDefault(Node &n, llvm::StringRef attribute, const T &value) {
  if (n.attrOr(attribute, value) != value)
    refuse("the attribute \"", attribute.str(), "\" can only be ", value,
           "; export the model without it");
}

static bool isSet(Node &n, llvm::StringRef flag) {
  int64_t value = n.attr(flag, 0);
  if (value != 0 && value != 1)
    refuse(flag.str(), " is ", value, " but should be 0 or 1");
  return value == 1;
}

static int64_t headCount(Node &n, llvm::StringRef attribute = "num_heads") {
  auto heads = n.attr<int64_t>(attribute);
  if (heads < 1 || heads > INT32_MAX)
    refuse(attribute.str(), " is ", heads, " but should be a count of heads");
  return heads;
}

/// From [batch, step, heads * features].
static Tensor splitHeads(Tensor x, int64_t heads) {
  requireRank(x, 3, 3);
  int64_t width = x.size(2).fixed("the width of attention");
  if (width == 0 || width % heads != 0)
    refuse(width, " features do not divide into ", heads, " heads");
  return moveAxis(reshape(x, {x.size(0), x.size(1), heads, width / heads}), 2, 1);
}

static Tensor mergeHeads(Tensor x) {
  return reshape(moveAxis(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

/// A cache or the like, which differs from `like` in its count of steps alone.
static Tensor withStepsOfItsOwn(Tensor x, Tensor like, llvm::StringRef what) {
  requireRank(x, 4, 4);
  return withShape(x, setAxes(like.shape(), 2, x.size(2)), what);
}

/// `a @ b`, where each head of `b` serves several neighbouring heads of `a`.
static Tensor productByHead(Tensor a, Tensor b) {
  int64_t group = a.size(1).fixed() / b.size(1).fixed();
  Tensor rows = reshape(a, {a.size(0), b.size(1), group, a.size(2), a.size(3)});
  return reshape(matMul(rows, unsqueeze(b, 2)), setAxes(a.shape(), 3, b.size(3)));
}

static Tensor scoresOf(Node &n, Tensor queries, Tensor keys) {
  double scale = n.attr("scale", 0.0);
  if (scale == 0)
    scale = 1 / std::sqrt(static_cast<double>(queries.size(3).fixed()));
  return productByHead(queries, transposeMatrices(keys)) * scale;
}

// Attention and MultiHeadAttention.

namespace {
/// Each may be null.
struct AttentionExtras {
  Tensor mask, bias, pastKeys, pastValues;
};
} // namespace

/// Which keys a mask keeps. It is a flag for each key, or for each query and key; or for each
/// sequence its end, and after those perhaps for each its start.
static Tensor keptBy(Tensor mask, Tensor scores) {
  if (mask.isFloat() || mask.rank() < 1 || mask.rank() > 3)
    refuse("the mask should be integers with 1, 2 or 3 axes");
  mask = cast(mask, DType::Int64);
  if (mask.rank() > 1)
    return unsqueeze(mask > 0, axisRange(1, 5 - mask.rank()));
  Size batch = scores.size(0);
  Tensor count = sizeScalar(mask.builder(), mask.size(0)), key = indexAlong(scores, 3);
  check(equal(count, batch) | equal(count, 2 * batch),
        "a mask of one axis should hold the end of each sequence, and then perhaps each start");
  mask = padLastAxes(mask, 0, {0}, {2 * batch - mask.size(0)});
  return (key < alongAxis(narrow(mask, 0, 0, batch), 0, 4)) &
         (key >= alongAxis(narrow(mask, 0, batch, batch), 0, 4));
}

/// The result, all keys and values so far, and the scores.
static Tensors attend(Node &n, Tensor queries, Tensor keys, Tensor values,
                      const AttentionExtras &extras) {
  keys = withStepsOfItsOwn(keys, queries, "the key");
  values = withShape(values, setAxes(keys.shape(), 3, values.size(3)), "the value");
  Size past = 0;
  if (extras.pastKeys) {
    Tensor pastKeys = withStepsOfItsOwn(extras.pastKeys, keys, "the past key");
    past = pastKeys.size(2);
    Tensor pastValues =
        withShape(extras.pastValues, setAxes(values.shape(), 2, past), "the past value");
    keys = concat({pastKeys, keys}, 2);
    values = concat({pastValues, values}, 2);
  }

  Tensor scores = scoresOf(n, queries, keys);
  if (extras.bias)
    scores = scores + broadcast(extras.bias, scores.shape());
  // The mask only lowers scores, so a row that is all masked attends as if none of it were.
  Tensor penalty = full(n.builder(), scores.dtype(), {}, n.attr("mask_filter_value", -10000.0));
  if (extras.mask)
    scores = scores + broadcast(select(keptBy(extras.mask, scores), 0, penalty), scores.shape());
  if (isSet(n, "unidirectional")) {
    Tensor query = indexAlong(scores, 2), isSeen = indexAlong(scores, 3) <= query + past;
    // The last query is the latest step, however many keys come with it.
    if (keys.size(2) != past + queries.size(2))
      isSeen = isSeen | equal(query, queries.size(2) - 1);
    scores = select(isSeen, scores, -FLT_MAX);
  }
  return {mergeHeads(productByHead(softmax(scores, 3), values)), keys, values, scores};
}

/// Attention of `x` to itself. `weights` has the columns for queries, keys and values side by side,
/// and `past`, like the second result, has the keys and the values in one tensor.
static Tensors selfAttention(Node &n, Tensor x, Tensor weights, Tensor mask, Tensor past,
                             Tensor bias) {
  requireDefault<int64_t>(n, "do_rotary", 0);
  requireDefault<int64_t>(n, "past_present_share_buffer", 0);
  n.ignore("rotary_embedding_dim");
  requireRank(x, 3, 3);
  requireRank(weights, 2, 2);
  Tensor projected = matMul(x, weights);
  if (n.hasInput(2))
    projected = projected + withShape(n.input(2), weights.size(1), "the bias");
  Ints widths = n.attr("qkv_hidden_sizes", Ints(3, weights.size(1).fixed("the weights") / 3));
  if (widths.size() != 3)
    refuse("qkv_hidden_sizes is ", toString(widths), " but should be three numbers");
  Tensors parts = llvm::map_to_vector(splitInto(projected, 2, widths),
                                      [&](Tensor part) { return splitHeads(part, headCount(n)); });

  AttentionExtras extras{.mask = mask, .bias = bias};
  if (past) {
    requireRank(past, 5, 5);
    past = withShape(past, setAxes(past.shape(), 0, 2), "the past");
    extras.pastKeys = pick(past, 0, 0);
    extras.pastValues = pick(past, 0, 1);
  }
  Tensors results = attend(n, parts[0], parts[1], parts[2], extras);
  return {results[0], n.hasOutput(1) ? stack({results[1], results[2]}, 0) : Tensor()};
}

static Tensors multiHeadAttention(Node &n) {
  if (n.input(0).rank() == 5 || n.input(1).rank() == 5)
    refuse("packed queries, keys and values are for GPUs; optimise the model for the CPU");
  int64_t heads = headCount(n);
  // Keys and values that come split into heads, from a cache, have had their bias.
  bool areCached = n.input(1).rank() == 4;
  Tensors parts;
  for (int64_t index : {0, 1, 2})
    parts.push_back(index > 0 && areCached ? n.input(index) : splitHeads(n.input(index), heads));
  if (n.hasInput(3)) {
    requireRank(n.input(3), 1, 1);
    Sizes widths = llvm::map_to_vector(parts, [&](Tensor part) { return heads * part.size(-1); });
    for (auto [index, bias] : llvm::enumerate(splitInto(n.input(3), 0, widths)))
      if (index == 0 || !areCached)
        parts[index] = parts[index] + reshape(bias, {heads, 1, parts[index].size(-1)});
  }
  requireRank(parts[2], 4, 4);
  AttentionExtras extras{.mask = n.optionalInput(4), .bias = n.optionalInput(5)};
  if (n.hasInput(6) || n.hasInput(7)) {
    extras.pastKeys = n.input(6);
    extras.pastValues = n.input(7);
  }
  return attend(n, parts[0], parts[1], parts[2], extras);
}

// Rotary embeddings.

/// Turns pairs of the first features of `x`, by the angles in the rows `positions` of the tables.
/// `positions` is [batch or 1, step]. The two of a pair are neighbours if `isInterleaved`, and
/// otherwise half the turned features apart.
static Tensor rotate(Tensor x, Tensor positions, Tensor cosines, Tensor sines, bool isInterleaved) {
  requireRank(cosines, 2, 2);
  int64_t pairs = cosines.size(1).fixed("the table of cosines");
  int64_t rest = x.size(3).fixed("the width of a head") - 2 * pairs;
  if (rest < 0)
    refuse("the tables have ", pairs, " angles, too many for heads of ", x.size(3), " features");
  Tensor rows = checkedIndices(positions, cosines.size(0));
  Tensor cosine = unsqueeze(take(cosines, rows, 0), 1);
  Tensor sine = unsqueeze(take(withShape(sines, cosines.shape(), "sin_cache"), rows, 0), 1);

  int64_t step = isInterleaved ? 2 : 1;
  Tensor real = narrow(x, 3, 0, pairs, step);
  Tensor imaginary = narrow(x, 3, isInterleaved ? 1 : pairs, pairs, step);
  Tensors turned{real * cosine - imaginary * sine, real * sine + imaginary * cosine};
  Tensor y = isInterleaved ? reshape(stack(turned, 4), setAxes(x.shape(), 3, 2 * pairs))
                           : concat(turned, 3);
  return rest == 0 ? y : concat({y, narrow(x, 3, 2 * pairs, rest)}, 3);
}

static Tensor givenPositions(Tensor positions, Tensor x) {
  requireRank(positions, 2, 2);
  return withShape(positions, {positions.size(0) == 1 ? 1 : x.size(0), x.size(2)}, "position_ids");
}

static Tensor rotaryEmbedding(Node &n) {
  requireDefault(n, "scale", 1.0);
  requireDefault<int64_t>(n, "is_packed_batching", 0);
  Tensor x = n.input(0), cosines = n.input(2);
  requireRank(x, 3, 4);
  requireRank(cosines, 2, 2);
  int64_t turned = 2 * cosines.size(1).fixed("the table of cosines");
  int64_t stated = n.attr("rotary_embedding_dim", 0), heads = n.attr("num_heads", 0);
  if (x.rank() == 3) {
    int64_t width = x.size(2).fixed("the width of attention");
    x = splitHeads(x, heads > 0 ? heads : turned > 0 && turned <= width ? width / turned : 1);
  }
  if (Size wanted = stated > 0 ? stated : x.size(3); wanted.fixed("the width of a head") != turned)
    refuse("the tables have ", turned / 2, " angles, but ", wanted, " features are to be turned");

  // A single position is that of the first step.
  Tensor positions = cast(n.input(1), DType::Int64);
  if (positions.rank() < 2)
    positions = reshape(positions, {1, 1}) + iota(n.builder(), x.size(2));
  Tensor y = rotate(x, givenPositions(positions, x), cosines, n.input(3), isSet(n, "interleaved"));
  return n.input(0).rank() == 3 ? mergeHeads(y) : y;
}

// GroupQueryAttention. Each sequence fills its own share of the cache, from the start.

static Tensors groupedHeads(Node &n) {
  int64_t heads = headCount(n), shared = headCount(n, "kv_num_heads");
  if (heads % shared != 0)
    refuse("num_heads is ", heads, ", which is no multiple of kv_num_heads, ", shared);
  if (!n.hasInput(1) && !n.hasInput(2))
    return splitInto(splitHeads(n.input(0), heads + 2 * shared), 1, {heads, shared, shared});
  Tensor queries = splitHeads(n.input(0), heads);
  Sizes shape = setAxes(queries.shape(), 1, shared);
  return {queries, withShape(splitHeads(n.input(1), shared), shape, "the key"),
          withShape(splitHeads(n.input(2), shared), shape, "the value")};
}

/// A cache of `room` steps: `past` up to `starts`, then `fresh`, and then zeros.
static Tensor storedInCache(Tensor past, Tensor fresh, Tensor starts, const Size &room) {
  Tensor kept = select(indexAlong(past, 2) < starts, past, 0);
  Tensor places = broadcast(starts + indexAlong(fresh, 2), fresh.shape());
  return scatter(Combiner::Last, padLastAxes(kept, 0, {0, 0}, {room - past.size(2), 0}), places,
                 fresh, 2);
}

/// A softmax in which each head has one more score, its sink, that belongs to no key.
static Tensor softmaxWithSinks(Tensor scores, Tensor sinks) {
  Tensor peak = detach(max(reduceKeepingAxes(Combiner::Max, scores, 3), sinks));
  Tensor powers = exp(scores - peak);
  return powers / (reduceKeepingAxes(Combiner::Sum, powers, 3) + exp(sinks - peak));
}

/// The weight of each key for the queries at `places`.
static Tensor causalWeights(Node &n, Tensor scores, Tensor places) {
  if (double cap = n.attr("softcap", 0.0); cap > 0)
    scores = cap * tanh(scores / cap);
  if (Tensor bias = n.optionalInput(10)) {
    requireRank(bias, 4, 4);
    scores = scores + broadcast(bias, scores.shape());
  }
  Tensor age = places - indexAlong(scores, 3), isSeen = age >= 0;
  if (int64_t window = n.attr("local_window_size", -1); window > 0)
    isSeen = isSeen & (age < window);
  else
    requireDefault<int64_t>(n, "local_window_size", -1);
  scores = select(isSeen, scores, -std::numeric_limits<double>::infinity());

  bool isSmooth = isSet(n, "smooth_softmax");
  if (n.hasInput(11))
    return softmaxWithSinks(scores,
                            alongAxis(withShape(n.input(11), scores.size(1), "head_sink"), 1, 4));
  return isSmooth ? softmaxWithSinks(scores, full(n.builder(), scores.dtype(), {}, 0))
                  : softmax(scores, 3);
}

static Tensors groupQueryAttention(Node &n) {
  requireDefault<std::string>(n, "k_quant_type", "NONE");
  requireDefault<std::string>(n, "v_quant_type", "NONE");
  requireDefault<int64_t>(n, "kv_cache_bit_width", 0);
  requireDefault<int64_t>(n, "qk_output", 0);
  Tensors parts = groupedHeads(n);
  Tensor queries = parts[0], keys = parts[1], values = parts[2];
  Size batch = queries.size(0), steps = queries.size(2);
  Tensor pastKeys = narrow(keys, 2, 0, 0), pastValues = pastKeys;
  if (n.hasInput(3) || n.hasInput(4)) {
    pastKeys = withStepsOfItsOwn(n.input(3), keys, "past_key");
    pastValues = withShape(n.input(4), pastKeys.shape(), "past_value");
  }

  Sizes totals = n.counts(6);
  if (totals.size() != 1)
    refuse("total_sequence_length should be one number");
  const Size &total = totals.front();
  Size room = larger(n.builder(), total, pastKeys.size(2));
  requireAtLeast(n.builder(), total, steps, "for total_sequence_length to include the new steps");
  Tensor lengths = alongAxis(integerVector(n.input(5), batch, "seqlens_k"), 0, 4) + 1;
  // A prompt that is shorter than the batch's is padded at its end.
  Tensor starts = max(lengths - steps, 0);
  check((lengths >= 0) & (lengths <= total) & (starts <= pastKeys.size(2)),
        "seqlens_k does not fit total_sequence_length and the past; it should be each sequence's "
        "length, with the new steps, less 1");
  Tensor places = starts + indexAlong(queries, 2);

  bool isInterleaved = isSet(n, "rotary_interleaved");
  if (isSet(n, "do_rotary")) {
    Tensor positions = reshape(places, {batch, steps});
    if (n.hasInput(9)) {
      // Of the positions of a first prompt only the very first counts.
      Tensor given = givenPositions(cast(n.input(9), DType::Int64), queries);
      positions = select(equal(sizeScalar(n.builder(), total), steps),
                         positions + slice(given, {0, 0}, {1, 1}, {1, 1}), given);
    }
    queries = rotate(queries, positions, n.input(7), n.input(8), isInterleaved);
    keys = rotate(keys, positions, n.input(7), n.input(8), isInterleaved);
  }
  keys = storedInCache(pastKeys, keys, starts, room);
  values = storedInCache(pastValues, values, starts, room);
  Tensor weights = causalWeights(n, scoresOf(n, queries, narrow(keys, 2, 0, total)), places);
  return {mergeHeads(productByHead(weights, narrow(values, 2, 0, total))), keys, values};
}

void addFusedAttentionOperators(OperatorTable &ops) {
  ops.addMicrosoft("Attention", 6, [](Node &n) {
    return selfAttention(n, n.input(0), n.input(1), n.optionalInput(3), n.optionalInput(4),
                         n.optionalInput(5));
  });
  ops.addMicrosoft("QAttention", 9, [](Node &n) {
    Tensor x = dequantized(n.input(0), n.input(3), n.optionalInput(6));
    Tensor weights = dequantized(n.input(1), n.input(4), zeroPointInput(n, 7));
    return selfAttention(n, x, weights, n.optionalInput(5), n.optionalInput(8), {});
  });
  ops.addMicrosoft("MultiHeadAttention", 8, multiHeadAttention);
  ops.addMicrosoft("GroupQueryAttention", 12, groupQueryAttention);
  ops.addMicrosoft("RotaryEmbedding", 4, rotaryEmbedding);
}

} // namespace benday::importing
