// Products of matrices.

#include "Call.h"

namespace benday::formats::tflite {

static void requireDepth(const Tensor &a, const Tensor &b, const Size &depth) {
  if (a.size(-1).isFixed() && depth.isFixed() && a.size(-1) != depth)
    refuse("the shapes ", toString(a.shape), " and ", toString(b.shape),
           " cannot be multiplied; check the shapes of the inputs");
}

Tensor dense(const Tensor &x, const Tensor &weights, const Tensor &bias) {
  requireRank(weights, 2, 2);
  requireDepth(x, weights, weights.size(1));
  if (x.rank() == 2)
    return node("Gemm", {x, weights, bias}, {x.size(0), weights.size(0)},
                {{"transB", std::int64_t{1}}});
  Tensor y = matMul(x, transpose(weights, {1, 0}));
  return bias ? y + bias : y;
}

static Tensor fullyConnected(Call &call) {
  call.options.choice("weights_format", 1);
  Tensor x = call.input(0), weights = call.weight(1);
  requireRank(weights, 2, 2);
  if (!call.options.flag("keep_num_dims") && (x.rank() != 2 || x.size(1) != weights.size(1))) {
    const Sizes &declared = call.declared(1).signature;
    Size depth = weights.size(1).isOpen() && declared.size() == 2 ? declared[1] : weights.size(1);
    x = depth.isOpen() ? x : regroup(x, 0, x.rank(), {-1, depth.fixed()});
  }
  return call.activated(dense(call.real(0, x), weights, call.bias(2, 0, 1)));
}

static Tensor batchMatMul(Call &call) {
  auto operand = [&](std::size_t index, const char *option) {
    Tensor x = call.weight(index);
    requireRank(x, 2, x.rank());
    return call.options.flag(option) ? moveAxis(x, -1, -2) : x;
  };
  Tensor a = operand(0, "adj_x"), b = operand(1, "adj_y");
  requireDepth(a, b, b.size(-2));
  Sizes shape = jointShape(a.shape.drop_back(2), b.shape.drop_back(2));
  shape.insert(shape.end(), {a.size(-2), b.size(-1)});
  return node("MatMul", {a, b}, shape);
}

/// Whether each element of the matrices `x` lies on their diagonal.
static Tensor isOnDiagonal(const Tensor &x) {
  return compare("Equal", placesAlong(x, -2), placesAlong(x, -1));
}

static Tensor matrixDiag(Call &call) {
  Tensor x = call.input(0), places = placesAlong(x, -1);
  return choose(compare("Equal", unsqueeze(places, {1}), places), unsqueeze(x, {-1}),
                scalar(call.graph, 0, x.dtype));
}

static Tensor matrixSetDiag(Call &call) {
  Tensor x = call.input(0), diagonal = call.input(1);
  Tensor column = map("Min", {placesAlong(x, -1), lengthOf(diagonal, -1) - 1});
  return choose(isOnDiagonal(x), unsqueeze(take(diagonal, -1, column), {-2}), x);
}

void addMatrixOperators(OperatorTable &ops) {
  ops.add("FULLY_CONNECTED", fullyConnected);
  ops.add("BATCH_MATMUL", batchMatMul);
  ops.add("MATRIX_DIAG", matrixDiag);
  ops.add("MATRIX_SET_DIAG", matrixSetDiag);
}

} // namespace benday::formats::tflite
