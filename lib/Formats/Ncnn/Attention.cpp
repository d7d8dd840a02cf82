#include "Layer.h"

#include <cmath>

namespace benday::formats::ncnn {

/// Each is [heads, steps, width]. Several heads of `queries` may share one of `keys` and `values`.
static Blob attend(const Blob &queries, const Blob &keys, const Blob &values, const Blob &mask) {
  std::int64_t heads = queries.size(0).fixed(), groups = keys.size(0).fixed();
  if (heads % groups != 0 || values.size(0) != groups)
    refuse("the heads of its queries ", toString(queries.shape), ", keys ", toString(keys.shape),
           " and values ", toString(values.shape), " do not go together");
  auto grouped = [&](const Blob &x) {
    return reshape(x, {groups, heads / groups, x.size(1), x.size(2)});
  };
  Blob scores = product(grouped(queries), unsqueeze(moveAxis(keys, 2, 1), {1}));
  if (mask) {
    Blob ofHeads = withRank(mask, 3);
    bool isShared = ofHeads.size(0) == 1;
    Sizes shape{isShared ? 1 : heads, scores.size(2), scores.size(3)};
    // Sizes that are left to run time are compared there.
    if (jointShape(ofHeads.shape, shape).isFixed())
      requireShape(ofHeads, shape, "the mask");
    scores = scores + (isShared ? ofHeads : grouped(ofHeads));
  }
  Blob y = product(map("Softmax", {scores}, {{"axis", std::int64_t{3}}}), unsqueeze(values, {1}));
  return reshape(y, {heads, y.size(2), y.size(3)});
}

/// The inputs are queries, keys and values, of which the last ones may be left out where they
/// repeat; then a mask; then the past keys and values, as [width, steps].
static Formula multiHeadAttention(Layer &layer) {
  layer.requireFloat(18);
  std::int64_t width = layer.size(0), heads = layer.size(1, 1);
  if (width % heads != 0)
    refuse("its width of ", width, " does not divide into ", heads, " heads");
  std::int64_t headWidth = width / heads, queryWidth = layer.remainingSize(2, {width});
  float factor = layer.real(6, 1 / std::sqrt(static_cast<float>(headWidth)));
  bool hasMask = layer.flag(5), hasCache = layer.flag(7);
  for (auto [role, outputs, inputs] : {std::tuple{"q", width, queryWidth},
                                       {"k", width, layer.size(3, width)},
                                       {"v", width, layer.size(4, width)},
                                       {"out", queryWidth, width}}) {
    layer.flagged(text(role, "_weight"), {outputs, inputs});
    layer.raw(text(role, "_bias"), {outputs});
  }
  std::size_t others = (hasMask ? 1 : 0) + (hasCache ? 2 : 0);
  layer.requireInputs(1 + others, 3 + others);
  layer.requireOutputs(hasCache ? 3 : 1);

  return [=](Graph &g, const Blobs &in) {
    std::size_t sources = in.size() - others;
    auto project = [&](const std::string &role, const Blob &x) {
      return innerProduct(withRank(x, 2), g.weight(role + "_weight"), g.weight(role + "_bias"));
    };
    // A cache grows in self-attention. Otherwise it stands for its source once it is filled.
    auto withPast = [&](const std::string &role, std::size_t index) {
      Blob now = project(role, in[std::min(index, sources - 1)]);
      if (!hasCache)
        return now;
      Blob past = moveAxis(withRank(in[in.size() - 3 + index], 2), 0, 1);
      Blob both = concat({past, now}, 0);
      return sources > 1 && past.size(0).fixed() > 0 ? past : both;
    };
    auto byHead = [&](const Blob &x) {
      return moveAxis(reshape(x, {x.size(0), heads, headWidth}), 1, 0);
    };
    Blob queries = scale(project("q", in[0]), factor);
    Blob keys = withPast("k", 1), values = withPast("v", 2);
    Blob y = attend(byHead(queries), byHead(keys), byHead(values), hasMask ? in[sources] : Blob());
    y = project("out", reshape(moveAxis(y, 0, 1), queries.shape));
    return Blobs{y, moveAxis(keys, 0, 1), moveAxis(values, 0, 1)};
  };
}

/// The inputs are queries, keys and values; then a mask; then the past keys and values.
static Formula scaledDotProductAttention(Layer &layer) {
  layer.requireFloat(18);
  bool hasMask = layer.flag(5), hasCache = layer.flag(7);
  std::size_t count = 3 + (hasMask ? 1 : 0) + (hasCache ? 2 : 0);
  layer.requireInputs(count, count);
  layer.requireOutputs(hasCache ? 3 : 1);
  return [=, given = layer.real(6)](Graph &, const Blobs &in) {
    auto withPast = [&](std::size_t index) {
      Blob now = withRank(in[index], 3);
      return hasCache ? concat({withRank(in[count - 3 + index], 3), now}, 1) : now;
    };
    float factor = given != 0 ? given : 1 / std::sqrt(static_cast<float>(in[0].size(-1).fixed()));
    Blob queries = scale(withRank(in[0], 3), factor), keys = withPast(1), values = withPast(2);
    return Blobs{attend(queries, keys, values, hasMask ? in[3] : Blob()), keys, values};
  };
}

/// Turns pairs of elements by the angles whose cosines and sines are its further inputs.
static Formula rotaryEmbedding(Layer &layer) {
  return layer.merging(3, 3, [isInterleaved = layer.flag(0)](Graph &, const Blobs &in) {
    Blob x = withRank(in[0], 3);
    std::int64_t half = x.size(2).fixed() / 2, pairAxis = isInterleaved ? 3 : 2;
    if (x.size(2) != 2 * half)
      refuse("the rows of ", toString(in[0].shape), " should have an even length");
    requireShape(in[2], in[1].shape, "the input of sines");
    // A table that is as wide as the rows has entries of its own for their second half.
    std::int64_t second = !isInterleaved && in[1].size(-1).fixed() == 2 * half ? half : 0;
    auto entries = [&](const Blob &table, std::int64_t start) {
      return narrow(narrow(withRank(table, 2), 0, 0, x.size(1), {x}), 1, start, half);
    };
    Sizes shape{x.size(0), x.size(1), half, half};
    shape[pairAxis] = 2;
    Blob pairs = reshape(x, shape), a = pick(pairs, pairAxis, 0), b = pick(pairs, pairAxis, 1);
    Blobs turned{a * entries(in[1], 0) - b * entries(in[2], 0),
                 a * entries(in[2], second) + b * entries(in[1], second)};
    return reshape(stack(turned, pairAxis), in[0].shape);
  });
}

void addAttentionLayers(LayerTable &layers) {
  layers["MultiHeadAttention"] = multiHeadAttention;
  layers["SDPA"] = scaledDotProductAttention;
  layers["RotaryEmbed"] = rotaryEmbedding;
}

} // namespace benday::formats::ncnn
