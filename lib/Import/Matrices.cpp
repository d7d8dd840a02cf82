// Matrix products.

#include "Operators.h"

namespace benday {

static Tensor scaled(double factor, Tensor x) {
  if (factor == 1)
    return x;
  return x.isFloat() ? factor * x : cast(factor * cast(x, DType::Float64), x.dtype());
}

static Tensor gemm(Node &n) {
  auto matrix = [&](int64_t index, llvm::StringRef transposed) {
    requireRank(n.input(index), 2, 2);
    return n.attr(transposed, 0) ? transposeMatrices(n.input(index)) : n.input(index);
  };
  n.ignore("broadcast");
  Tensor a = matrix(0, "transA");
  Tensor y = scaled(n.attr("alpha", 1.0), matMul(a, matrix(1, "transB")));
  double beta = n.attr("beta", 1.0);
  return n.hasInput(2) ? y + broadcast(scaled(beta, n.input(2)), y.shape()) : y;
}

void addMatrixOperators(OperatorTable &ops) {
  ops.add("MatMul", 1, [](Node &n) { return matMul(n.input(0), n.input(1)); });
  ops.add("Gemm", 1, gemm);
}

} // namespace benday
