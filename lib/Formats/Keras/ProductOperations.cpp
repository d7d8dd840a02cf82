// The tensor operations that add up products.

#include "Composites.h"
#include "Operations.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <nlohmann/json.hpp>

namespace benday::formats::keras {

/// Keras 3 multiplies matrices of signed bytes into int32.
static DType productType(Call &call, const Tensors &factors) {
  bool widens = !isTensorFlow(call) &&
                llvm::all_of(factors, [](const Tensor &x) { return x.dtype == DType::Int8; });
  return widens ? DType::Int32 : jointType(factors);
}

static Tensor matrixProduct(Call &call) {
  Tensors both = twoOperands(call);
  for (auto [x, side] : {std::pair(&both[0], "a"), std::pair(&both[1], "b")}) {
    bool isAdjoint = call.flag(text("adjoint_", side), false);
    if (call.flag(text("transpose_", side), false) || isAdjoint)
      *x = moveAxis(*x, -1, -2);
  }
  // A vector counts as a row on the left, and as a column on the right.
  Ints row = both[0].rank() == 1 ? Ints{-2} : Ints(),
       column = both[1].rank() == 1 ? Ints{-1} : Ints();
  return computeAs(productType(call, both), both, [&](const Tensors &xs) {
    Tensor left = unsqueeze(xs[0], row), y = batchedProduct(left, unsqueeze(xs[1], column));
    llvm::append_range(row, column);
    return squeeze(y, row);
  });
}

static Tensor einsumOperation(Call &call) {
  Tensors factors = leadingOperands(call);
  for (std::size_t position = 1; call.argument(position); ++position)
    factors.push_back(call.tensor(position));
  std::string equation = call.word(isTensorFlow(call) ? "equation" : "subscripts");
  return computeAs(productType(call, factors), factors,
                   [&](const Tensors &xs) { return sumOfProducts(equation, xs); });
}

/// Sums over pairs of axes. The result has the other axes of the first, then those of the second.
static Tensor sumOverPairs(const Tensors &both, const Ints &first, const Ints &second) {
  std::string letters[2], kept;
  for (int side : {0, 1}) {
    requireRank(both[side], 0, 26);
    for (std::int64_t axis = 0; axis < both[side].rank(); ++axis)
      letters[side] += char((side == 0 ? 'a' : 'A') + axis);
  }
  std::string summed;
  for (auto [own, other] : llvm::zip(first, second))
    summed += letters[1][both[1].axis(other)] = letters[0][both[0].axis(own)];
  llvm::copy_if(letters[0] + letters[1], std::back_inserter(kept),
                [&](char letter) { return !llvm::is_contained(summed, letter); });
  return computeAs(jointType(both), both, [&](const Tensors &xs) {
    return sumOfProducts(text(letters[0], ",", letters[1], "->", kept), xs);
  });
}

static Tensor tensorDot(Call &call) {
  Tensors both = twoOperands(call);
  Ints axes = call.integers("axes", Ints{2});
  if (axes.size() == 1 && axes[0] >= 0 && axes[0] <= both[0].rank())
    return sumOverPairs(both, axisRange(-axes[0], 0), axisRange(0, axes[0]));
  if (axes.size() % 2 != 0)
    call.refuseValue("axes");
  auto middle = axes.begin() + std::ssize(axes) / 2;
  return sumOverPairs(both, {axes.begin(), middle}, {middle, axes.end()});
}

/// Over the last axis of the first, and the second's axis that lies `depth` from its end.
static Tensor lastAxisDot(Call &call, std::int64_t depth) {
  Tensors both = twoOperands(call);
  if (both[0].rank() == 0 || both[1].rank() == 0)
    return computeAs(jointType(both), both, [](const Tensors &xs) { return xs[0] * xs[1]; });
  return sumOverPairs(both, {-1}, {-std::min(depth, both[1].rank())});
}

static Tensor flatDot(Call &call, const Ints &axes) {
  Tensors both = twoOperands(call);
  for (Tensor &x : both)
    x = reshape(x, 0, {-1});
  return sumOverPairs(both, axes, axes);
}

void addProductOperations(LayerTable &layers) {
  addOperation(layers, "Det", [](Call &call) {
    Tensor x = operand(call);
    requireRank(x, 2, x.rank());
    return computeAs(floatTypeFor(x.dtype), {x},
                     [&](const Tensors &xs) { return node("Det", xs, x.shape.drop_back(2)); });
  });
  addOperation(layers, "Dot", [](Call &call) { return lastAxisDot(call, 2); });
  addOperation(layers, "Einsum", einsumOperation);
  addOperation(layers, "Inner", [](Call &call) { return lastAxisDot(call, 1); });
  addOperation(layers, "Matmul", matrixProduct);
  addOperation(layers, "Outer", [](Call &call) { return flatDot(call, {}); });
  addOperation(layers, "Tensordot", tensorDot);
  addOperation(layers, "Vdot", [](Call &call) { return flatDot(call, {0}); });
}

} // namespace benday::formats::keras
