// What the models of the domain ai.onnx.ml share: the way from raw scores to their outputs.
#pragma once

#include "Operators.h"

namespace benday::importing {

using Numbers = SmallVector<double>;

/// In the order of ONNX's numbers for them.
enum class PostTransform : std::uint8_t { None, Softmax, Logistic, SoftmaxOfNonZero, Probit };

PostTransform postTransformOf(Node &n);
/// `scores` has a row for each sample.
Tensor transformed(Tensor scores, PostTransform transform);

/// The input as a matrix of float32, or of float64 if it is that. A vector is one row.
Tensor samplesOf(Node &n);
/// A list of numbers as a matrix with so many `columns`. `name` is the attribute that it is from.
Tensor matrixOf(Node &n, llvm::StringRef name, const Size &columns, DType dtype);

/// The classes that a classifier tells apart.
class Classes {
public:
  /// `attribute` is the one for labels that are integers.
  Classes(Node &n, llvm::StringRef attribute);

  int64_t count() const { return total; }
  /// The label of each row's highest score. Null if the labels are strings.
  Tensor labelOfBest(Tensor scores) const;

private:
  Tensor labels;
  int64_t total;
};

} // namespace benday::importing
