// ONNX Runtime's layer norms, which also add up what they normalise.

#include "Operators.h"
#include "Quantization.h"

namespace benday::importing {

constexpr double kFusedNormEpsilon = 1e-12;

static Tensor perFeature(Tensor values, Tensor x, llvm::StringRef what) {
  return withShape(values, x.size(-1), what);
}

/// `beta` may be null.
static Tensor normalizeFeatures(Node &n, Tensor x, Tensor gamma, Tensor beta) {
  Tensor y = normalize(x, x.rank() - 1, n.attr("epsilon", kFusedNormEpsilon));
  y = y * perFeature(gamma, x, "gamma");
  return beta ? y + perFeature(beta, x, "beta") : y;
}

static Tensor sumWithSkip(Node &n, int64_t biasInput) {
  Tensor x = n.input(0) + n.input(1);
  return n.hasInput(biasInput) ? x + perFeature(n.input(biasInput), x, "the bias") : x;
}

// Outputs 1 and 2 of these are statistics for training, which ONNX Runtime's CPU kernel leaves out.

static Tensors skipLayerNormalization(Node &n) {
  Tensor x = sumWithSkip(n, 4);
  return {normalizeFeatures(n, x, n.input(2), n.optionalInput(3)), {}, {}, x};
}

static Tensors skipRmsNormalization(Node &n) {
  Tensor x = sumWithSkip(n, 3);
  Tensor power = unsqueeze(mean(x * x, -1), -1) + n.attr("epsilon", kFusedNormEpsilon);
  return {x * (1 / sqrt(power)) * perFeature(n.input(2), x, "gamma"), {}, {}, x};
}

/// `asReal` gives the values that a part of an input stands for. `positions` may be null.
static Tensors embedAndNormalize(Node &n, Tensor positions,
                                 llvm::function_ref<Tensor(Tensor, int64_t input)> asReal) {
  Tensor words = n.input(0);
  requireRank(words, 2, 2);
  auto lookUp = [&](int64_t input, Tensor ids) {
    Tensor table = n.givenInput(input);
    requireRank(table, 2, 2);
    return asReal(take(table, checkedIndices(ids, table.size(0)), 0), input);
  };
  Tensor x = lookUp(2, words);
  x = x + lookUp(3, positions ? positions : iota(n.builder(), words.size(1)));
  if (n.hasInput(1) || n.hasInput(4))
    x = x + lookUp(4, withShape(n.input(1), words.shape(), "segment_ids"));

  Tensor lengths = full(n.builder(), DType::Int32, words.size(0), 0);
  if (n.hasInput(7))
    lengths =
        sum(cast(equal(withShape(n.input(7), words.shape(), "the mask"), 1), DType::Int32), 1);
  return {normalizeFeatures(n, x, asReal(n.input(5), 5), asReal(n.input(6), 6)), lengths, x};
}

void addFusedNormOperators(OperatorTable &ops) {
  ops.addMicrosoft("SkipLayerNormalization", 5, skipLayerNormalization);
  ops.addMicrosoft("SkipSimplifiedLayerNormalization", 4, skipRmsNormalization);
  ops.addMicrosoft("EmbedLayerNormalization", 9, [](Node &n) {
    n.ignore("mask_index_type");
    return embedAndNormalize(n, n.optionalInput(8),
                             [](Tensor x, int64_t) { return atLeastFloat32(x); });
  });
  ops.addMicrosoft("QEmbedLayerNormalization", 18, [](Node &n) {
    // Inputs 2 to 6 have their scales from 8 on, and their zero points from 13 on.
    return embedAndNormalize(n, {}, [&](Tensor x, int64_t input) {
      return dequantized(x, n.input(input + 6), n.optionalInput(input + 11), x.rank() - 1);
    });
  });
}

} // namespace benday::importing
