#include "Scores.h"

#include <numbers>

namespace benday::importing {

PostTransform postTransformOf(Node &n) {
  using enum PostTransform;
  return n.choice<PostTransform>("post_transform", {{"NONE", None},
                                                    {"SOFTMAX", Softmax},
                                                    {"LOGISTIC", Logistic},
                                                    {"SOFTMAX_ZERO", SoftmaxOfNonZero},
                                                    {"PROBIT", Probit}});
}

/// By Winitzki's approximation of the inverse error function. It is right to three digits, and is
/// what ONNX's reference and ONNX Runtime both compute.
static Tensor probit(Tensor p) {
  constexpr double kShape = 0.147;
  Tensor x = 2 * p - 1, logarithm = log((1 - x) * (1 + x));
  Tensor centre = 2 / (std::numbers::pi * kShape) + logarithm / 2;
  return sign(x) * sqrt(2 * max(sqrt(centre * centre - logarithm / kShape) - centre, 0));
}

static Tensor softmaxOfNonZero(Tensor scores) {
  Tensor powers = exp(scores - reduceKeepingAxes(Combiner::Max, scores, 1));
  powers = select(abs(scores) > 1e-7, powers, 0);
  return powers / reduceKeepingAxes(Combiner::Sum, powers, 1);
}

Tensor transformed(Tensor scores, PostTransform transform) {
  switch (transform) {
  case PostTransform::None:
    return scores;
  case PostTransform::Softmax:
    return softmax(scores, 1);
  case PostTransform::Logistic:
    return sigmoid(scores);
  case PostTransform::SoftmaxOfNonZero:
    return softmaxOfNonZero(scores);
  case PostTransform::Probit:
    return probit(scores);
  }
  llvm_unreachable("unknown transform");
}

Tensor samplesOf(Node &n) {
  Tensor x = n.input(0);
  requireRank(x, 1, 2);
  x = x.dtype() == DType::Float64 ? x : cast(x, DType::Float32);
  return x.rank() == 1 ? unsqueeze(x, 0) : x;
}

Tensor matrixOf(Node &n, llvm::StringRef name, const Size &columns, DType dtype) {
  auto numbers = n.attr<Numbers>(name);
  int64_t width = columns.fixed("the count of features");
  if (numbers.empty() || width == 0 || std::ssize(numbers) % width != 0)
    refuse("the ", numbers.size(), " numbers in \"", name.str(), "\" do not make rows of ", width,
           "; pass as many features as the model was fitted on");
  return reshape(n.makeVector(numbers, dtype), {std::ssize(numbers) / width, width});
}

Classes::Classes(Node &n, llvm::StringRef attribute) {
  Ints numbers = n.attr(attribute, Ints());
  auto strings = n.attrOr("classlabels_strings", SmallVector<std::string>());
  if (numbers.empty() == strings.empty())
    refuse("it should list its classes either as integers or as strings; export the model again");
  total = std::ssize(numbers) + std::ssize(strings);
  if (strings.empty())
    labels = n.makeVector(numbers);
}

Tensor Classes::labelOfBest(Tensor scores) const {
  requireShape(scores, {scores.size(0), total}, "the matrix of scores");
  return labels ? take(labels, squeeze(indexOfExtreme(Combiner::Max, scores, 1), 1), 0) : Tensor();
}

} // namespace benday::importing
