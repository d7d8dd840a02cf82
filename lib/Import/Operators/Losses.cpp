#include "Operators.h"

namespace benday::importing {

namespace {
enum class LossReduction : uint8_t { Mean, Sum, None };
} // namespace

static Tensor negativeLogLikelihood(Node &n, Tensor logProbabilities) {
  auto reduction = n.choice<LossReduction>(
      "reduction",
      {{"mean", LossReduction::Mean}, {"sum", LossReduction::Sum}, {"none", LossReduction::None}});
  Tensor losses = -scoreOfLabel(logProbabilities, n.input(1), 1);
  Tensor labels = cast(n.input(1), DType::Int64);
  Tensor isIgnored =
      n.has("ignore_index") ? equal(labels, n.attr<int64_t>("ignore_index")) : Tensor();
  Size classes = logProbabilities.size(1);
  checkLabels(labels, classes, isIgnored);

  Tensor weights;
  if (n.hasInput(2)) {
    weights = take(withShape(n.input(2), classes, "the input of weights"), labels, 0);
    losses = losses * weights;
  }
  if (isIgnored) {
    weights = select(isIgnored, 0, weights ? weights : fullLike(losses, 1));
    losses = select(isIgnored, 0, losses);
  }

  Ints all = axisRange(0, losses.rank());
  if (reduction != LossReduction::Mean)
    return reduction == LossReduction::Sum ? sum(losses, all) : losses;
  return weights ? sum(losses, all) / sum(weights, all) : mean(losses, all);
}

Tensor reduceLosses(Node &node, Tensor losses, Tensor count) {
  auto reduction = node.choice<LossReduction>(
      "reduction",
      {{"Mean", LossReduction::Mean}, {"Sum", LossReduction::Sum}, {"None", LossReduction::None}});
  Ints all = axisRange(0, losses.rank());
  if (reduction != LossReduction::Mean)
    return reduction == LossReduction::Sum ? sum(losses, all) : losses;
  return count ? sum(losses, all) / count : mean(losses, all);
}

/// PopART's loss, which has the classes last and takes probabilities by default.
static Tensor lossOfProbabilities(Node &n) {
  Tensor scores = scoreOfLabel(n.input(0), n.input(1), -1);
  Tensor isIgnored = n.has("ignoreIndex")
                         ? equal(cast(n.input(1), DType::Int64), n.attr<int64_t>("ignoreIndex"))
                         : Tensor();
  checkLabels(n.input(1), n.input(0).size(-1), isIgnored);
  if (!n.attr("inputIsLogProbability", 0))
    scores = log(max(scores, n.givenInput(0).dtype() == DType::Float16 ? 6.104e-5 : 1e-7));
  if (!isIgnored)
    return reduceLosses(n, -scores);
  Tensor count = sum(cast(~isIgnored, scores.dtype()), axisRange(0, scores.rank()));
  return reduceLosses(n, select(isIgnored, 0, -scores), max(count, 1));
}

void addLossOperators(OperatorTable &ops) {
  ops.add("NegativeLogLikelihoodLoss", 12,
          [](Node &n) { return negativeLogLikelihood(n, n.input(0)); });
  ops.add("SoftmaxCrossEntropyLoss", 12, [](Node &n) {
    Tensor logProbabilities = logSoftmax(n.input(0), 1);
    return Tensors{negativeLogLikelihood(n, logProbabilities), logProbabilities};
  });

  ops.addGraphcore("IdentityLoss", [](Node &n) { return reduceLosses(n, n.input(0)); });
  ops.addGraphcore("L1", [](Node &n) {
    return reduceLosses(n, scaled(n.attr<double>("lambda"), abs(n.input(0))));
  });
  ops.addGraphcore("Nll", lossOfProbabilities);
}

} // namespace benday::importing
