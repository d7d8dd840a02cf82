// The linear models and support vector machines of the domain ai.onnx.ml.

#include "Scores.h"

namespace benday::importing {

static Tensor asOutput(Tensor scores, Node &n) {
  return cast(transformed(scores, postTransformOf(n)), DType::Float32);
}

/// [samples, rows of the attribute `name`].
static Tensor productsWith(Node &n, llvm::StringRef name, Tensor x) {
  return matMul(x, transposeMatrices(matrixOf(n, name, x.size(1), x.dtype())));
}

/// A list with one number for each column of `like`.
static Tensor rowOf(Node &n, llvm::StringRef name, Tensor like) {
  Tensor row = n.makeVector(n.attr<Numbers>(name), like.dtype());
  if (row.size(0) != like.size(1))
    refuse("\"", name.str(), "\" has ", row.size(0), " numbers, but the input calls for ",
           like.size(1), "; pass as many features as the model was fitted on");
  return row;
}

static Tensor linearScores(Node &n) {
  Tensor scores = productsWith(n, "coefficients", samplesOf(n));
  return n.attrOr("intercepts", Numbers()).empty() ? scores
                                                   : scores + rowOf(n, "intercepts", scores);
}

static Tensor linearRegressor(Node &n) {
  Tensor scores = linearScores(n);
  requireShape(scores, {scores.size(0), n.attr("targets", 1)}, "the matrix of scores");
  return asOutput(scores, n);
}

/// Of two classes, one score may speak for the second and against the first.
static Tensor bothSides(Tensor score) { return concat({-score, score}, 1); }

static Tensors linearClassifier(Node &n) {
  n.ignore("multi_class");
  Classes classes(n, "classlabels_ints");
  Tensor scores = linearScores(n);
  if (scores.size(1) == 1 && classes.count() == 1)
    return {cast(pick(scores, 1, 0) > 0, DType::Int64), asOutput(scores, n)};
  if (scores.size(1) == 1)
    scores = bothSides(scores);
  return {classes.labelOfBest(scores), asOutput(scores, n)};
}

/// [samples, support vectors].
static Tensor kernelValues(Node &n, Tensor x) {
  Numbers parameters = n.attrOr("kernel_params", Numbers());
  parameters.resize(3);
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  std::string kernel = n.attr("kernel_type", "LINEAR");
  if (kernel == "RBF") {
    // The product that expanding the square gives would cancel for samples far from the origin.
    Tensor distance = unsqueeze(x, 1) - matrixOf(n, "support_vectors", x.size(1), x.dtype());
    return exp(-gamma * contract(distance, distance, 2, /*lanes=*/1));
  }
  Tensor products = productsWith(n, "support_vectors", x);
  if (kernel == "POLY")
    return pow(gamma * products + offset, degree);
  if (kernel == "SIGMOID")
    return tanh(gamma * products + offset);
  if (kernel != "LINEAR")
    refuseChoice("kernel_type", kernel);
  return products;
}

/// In float64, since the terms of many support vectors nearly cancel.
static Tensor weightedSums(Tensor kernel, Tensor coefficients) {
  Tensor wide = cast(kernel, DType::Float64);
  return cast(matMul(wide, cast(coefficients, DType::Float64)), kernel.dtype());
}

/// Without support vectors, a machine is a linear model whose scores share one intercept.
static Tensor scoresWithoutVectors(Node &n, Tensor x) {
  for (const char *name : {"kernel_type", "kernel_params", "support_vectors"})
    n.ignore(name);
  return productsWith(n, "coefficients", x);
}

static Tensor svmRegressor(Node &n) {
  Tensor x = samplesOf(n);
  auto withVectors = [&] {
    Tensor kernel = kernelValues(n, x);
    return weightedSums(kernel,
                        transposeMatrices(matrixOf(n, "coefficients", kernel.size(1), x.dtype())));
  };
  Tensor score = n.attr("n_supports", 0) > 0 ? withVectors() : scoresWithoutVectors(n, x);
  score = score + rowOf(n, "rho", score);
  return asOutput(n.attr("one_class", 0) ? select(score > 0, fullLike(score, 1), -1) : score, n);
}

/// The chances of the classes that best fit `duels`, whose element [sample, i, j] is the chance
/// that i beats j. This is the second method of Wu, Lin and Weng (2004). It stops where libsvm
/// does, which is early enough to show in the third digit.
static Tensor chancesFromDuels(Tensor duels) {
  Builder &builder = duels.builder();
  int64_t count = duels.size(1).fixed();
  Tensor losses = transposeMatrices(duels), ownWeight = sum(losses * losses, 2);
  Tensor form = select(equal(indexAlong(duels, 1), indexAlong(duels, 2)), unsqueeze(ownWeight, 2),
                       -losses * duels);
  auto residual = [&](Tensor p) {
    Tensor slope = sum(form * unsqueeze(p, 1), 2);
    return reduceKeepingAxes(Combiner::Sum, p * slope, 1) - slope;
  };
  auto sweep = [&](Tensor start) {
    return scan(start, iota(builder, count), false, [&](auto p, auto turn) {
      Tensor step = select(equal(indexAlong(p[0], 1), turn[0]), residual(p[0]) / ownWeight, 0);
      return Tensors{(p[0] + step) / (1 + reduceKeepingAxes(Combiner::Sum, step, 1))};
    })[0];
  };
  constexpr int64_t kMostSweeps = 100;
  double share = 1 / static_cast<double>(count);
  return scan(fullLike(ownWeight, share), iota(builder, std::max(kMostSweeps, count)), false,
              [&](auto p, auto) {
                Tensor isFar =
                    reduceKeepingAxes(Combiner::Max, abs(residual(p[0])), 1) >= 0.005 * share;
                return ifElse(
                    reduce(Combiner::Max, isFar, {0, 1}),
                    [&] { return Tensors{select(isFar, sweep(p[0]), p[0])}; },
                    [&] { return Tensors{p[0]}; });
              })[0];
}

namespace {

/// A machine decides between each pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...
class Duels {
public:
  Duels(Node &n, int64_t classes) : n(n), classes(classes) {
    requireFewIndices(std::pow(classes, 3) / 2);
    for (int64_t first : llvm::seq(classes))
      for (int64_t second : llvm::seq(first + 1, classes))
        pairs.emplace_back(first, second);
  }

  /// [samples, pairs], positive where the first class wins. Each vector has a coefficient against
  /// each class but its own.
  Tensor scores(Tensor kernel, IntsRef vectorsPerClass) const {
    int64_t vectors = kernel.size(1).fixed();
    auto coefficients = n.attr<Numbers>("coefficients");
    Ints starts{0};
    for (int64_t count : vectorsPerClass)
      starts.push_back(starts.back() + std::clamp<int64_t>(count, 0, vectors + 1));
    if (std::ssize(vectorsPerClass) != classes || starts.back() != vectors || pairs.empty() ||
        std::ssize(coefficients) != (classes - 1) * vectors)
      refuse("its counts of vectors and coefficients do not fit ", classes, " classes and ",
             vectors, " support vectors; pass as many features as the model was fitted on");
    requireFewIndices(static_cast<double>(vectors * count()));
    Numbers weights(vectors * count());
    for (auto [duel, pair] : llvm::enumerate(pairs))
      for (auto [own, row] : {std::pair(pair.first, pair.second - 1), {pair.second, pair.first}})
        for (int64_t vector : llvm::seq(starts[own], starts[own + 1]))
          weights[vector * count() + duel] = coefficients[row * vectors + vector];
    Tensor sums =
        weightedSums(kernel, reshape(n.makeVector(weights, kernel.dtype()), {vectors, count()}));
    return sums + rowOf(n, "rho", sums);
  }

  /// [samples, classes, classes], with `won` at [first, second], `1 - won` opposite, and else 0.
  Tensor table(Tensor won) const {
    Ints places(classes * classes, 2 * count());
    for (auto [duel, pair] : llvm::enumerate(pairs)) {
      places[pair.first * classes + pair.second] = static_cast<int64_t>(duel);
      places[pair.second * classes + pair.first] = count() + static_cast<int64_t>(duel);
    }
    Tensor all = padLastAxes(concat({won, 1 - won}, 1), 0, {0}, {1});
    return take(all, reshape(n.makeVector(places), {classes, classes}), 1);
  }

private:
  int64_t count() const { return std::ssize(pairs); }

  Node &n;
  int64_t classes;
  SmallVector<std::pair<int64_t, int64_t>> pairs;
};

} // namespace

static Tensors svmClassifier(Node &n) {
  Classes classes(n, "classlabels_ints");
  Tensor x = samplesOf(n);
  Ints vectorsPerClass = n.attr("vectors_per_class", Ints());
  if (llvm::all_of(vectorsPerClass, std::logical_not())) {
    Tensor scores = scoresWithoutVectors(n, x);
    scores = scores + rowOf(n, "rho", narrow(scores, 1, 0, 1));
    return {classes.labelOfBest(scores), asOutput(scores, n)};
  }
  Duels duels(n, classes.count());
  Tensor scores = duels.scores(kernelValues(n, x), vectorsPerClass);
  Tensor label = classes.labelOfBest(sum(duels.table(cast(scores > 0, x.dtype())), 2));
  n.ignore("prob_b");
  if (n.attrOr("prob_a", Numbers()).empty())
    return {label, asOutput(classes.count() == 2 ? bothSides(scores) : scores, n)};
  constexpr double kLeastChance = 1e-7;
  Tensor won = sigmoid(-(scores * rowOf(n, "prob_a", scores) + rowOf(n, "prob_b", scores)));
  return {label,
          asOutput(chancesFromDuels(duels.table(clamp(won, kLeastChance, 1 - kLeastChance))), n)};
}

void addLinearModelOperators(OperatorTable &ops) {
  ops.add("ai.onnx.ml.LinearClassifier", 1, linearClassifier);
  ops.add("ai.onnx.ml.LinearRegressor", 1, linearRegressor);
  ops.add("ai.onnx.ml.SVMClassifier", 1, svmClassifier);
  ops.add("ai.onnx.ml.SVMRegressor", 1, svmRegressor);
}

} // namespace benday::importing
