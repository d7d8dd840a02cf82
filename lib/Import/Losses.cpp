#include "Operators.h"

namespace benday {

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
  int64_t classes = logProbabilities.size(1);
  checkLabels(labels, classes, isIgnored);

  Tensor weights;
  if (n.hasInput(2)) {
    requireShape(n.input(2), classes, "the input of weights");
    weights = take(n.input(2), labels, 0);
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

void addLossOperators(OperatorTable &ops) {
  ops.add("NegativeLogLikelihoodLoss", 12,
          [](Node &n) { return negativeLogLikelihood(n, n.input(0)); });
  ops.add("SoftmaxCrossEntropyLoss", 12, [](Node &n) {
    Tensor logProbabilities = logSoftmax(n.input(0), 1);
    return Tensors{negativeLogLikelihood(n, logProbabilities), logProbabilities};
  });
}

} // namespace benday
