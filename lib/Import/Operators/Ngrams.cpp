// TfIdfVectorizer, which counts runs of tokens.

#include "Operators.h"

namespace benday::importing {

/// [..., grams]: how often each row of `grams` occurs in `tokens`, with `stride` between its items.
static Tensor countGrams(Tensor tokens, Tensor grams, int64_t stride) {
  Tensor runs = unsqueeze(window(tokens, grams.size(1).fixed(), 1, stride), -2);
  return sum(cast(reduce(Combiner::Min, equal(runs, grams), -1), DType::Float32), -2);
}

static Tensor vectorizeNgrams(Node &n) {
  requireRank(n.input(0), 1, 2);
  Tensor tokens = cast(n.input(0), DType::Int64);
  int64_t length = tokens.size(-1).fixed("counting n-grams");
  auto pool = n.attr<Ints>("pool_int64s");
  auto places = n.attr<Ints>("ngram_indexes");
  Ints bounds = join({n.attr<Ints>("ngram_counts"), std::ssize(pool)});
  if (bounds.front() != 0 || !llvm::is_sorted(bounds) || places.empty() ||
      llvm::any_of(places, [](int64_t place) { return place < 0 || place >= INT32_MAX; }))
    refuse("ngram_counts should rise from 0 within the pool, and ngram_indexes not be negative");
  auto shortest = n.attr<int64_t>("min_gram_length");
  auto longest = n.attr<int64_t>("max_gram_length");
  auto mostSkips = n.attr<int64_t>("max_skip_count");

  Tensors parts;
  for (int64_t size = 1; size < std::ssize(bounds); ++size) {
    IntsRef items = IntsRef(pool).slice(bounds[size - 1], bounds[size] - bounds[size - 1]);
    Tensor grams = reshape(n.makeVector(items), {std::ssize(items) / size, size});
    Tensor counts =
        full(n.builder(), DType::Float32, join({tokens.shape().drop_back(), grams.size(0)}), 0);
    if (size >= shortest && size <= longest && !items.empty())
      for (int64_t skips = 0;
           skips <= (size == 1 ? 0 : mostSkips) && (size - 1) * (skips + 1) < length; ++skips)
        counts = counts + countGrams(tokens, grams, skips + 1);
    parts.push_back(counts);
  }
  Tensor counts = concat(parts, -1);
  if (counts.size(-1) != std::ssize(places))
    refuse("ngram_indexes should have an entry for each of the ", counts.size(-1), " n-grams");
  Sizes shape = join({tokens.shape().drop_back(), *llvm::max_element(places) + 1});
  Tensor y = scatter(Combiner::Sum, full(n.builder(), DType::Float32, shape, 0),
                     n.makeVector(places), counts, -1);

  auto [usesCounts, usesWeights] = n.choice<std::pair<bool, bool>>(
      "mode", {{"TF", {true, false}}, {"IDF", {false, true}}, {"TFIDF", {true, true}}});
  auto weights = n.attrOr("weights", SmallVector<double>());
  y = usesCounts ? y : min(y, 1);
  return usesWeights && !weights.empty() ? y * n.makeVector(weights, DType::Float32) : y;
}

void addNgramOperators(OperatorTable &ops) { ops.add("TfIdfVectorizer", 9, vectorizeNgrams); }

} // namespace benday::importing
