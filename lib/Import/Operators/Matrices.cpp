// Matrix products and determinants.

#include "Operators.h"

#include "llvm/ADT/StringExtras.h"

namespace benday::importing {

static Tensor gemm(Node &n) {
  auto matrix = [&](int64_t index, llvm::StringRef transposed) {
    requireRank(n.input(index), 2, 2);
    return n.attr(transposed, 0) ? transposeMatrices(n.input(index)) : n.input(index);
  };
  n.ignore("broadcast");
  Tensor a = matrix(0, "transA");
  Tensor y = scaled(n.attr("alpha", 1.0), matMul(a, matrix(1, "transB")));
  double beta = n.attr("beta", 1.0);
  // As in BLAS, a beta of 0 keeps even a NaN in C out of the result.
  return n.hasInput(2) && beta != 0 ? y + broadcast(scaled(beta, n.input(2)), y.shape()) : y;
}

/// The labels of an Einsum term: its letters, and for "..." negative numbers that end at -1.
static Ints labelsOf(llvm::StringRef term, int64_t unnamed) {
  auto [before, after] = term.split("...");
  if (!llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha))
    refuse("the term \"", term.str(), R"(" should be letters, with at most one "...")");
  return join({llvm::to_vector_of<int64_t>(before),
               axisRange(term.contains("...") ? -unnamed : 0, 0),
               llvm::to_vector_of<int64_t>(after)});
}

/// `x`, whose axes have `labels`, with one axis for each of `all`. A repeated label is a diagonal.
static Tensor alignTo(Tensor x, Ints labels, IntsRef all) {
  for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
    int64_t twin = llvm::find(labels, labels[axis]) - labels.begin();
    if (twin == axis)
      continue;
    x = withShape(x, setAxes(x.shape(), axis, x.size(twin)), "an operand with a repeated label");
    x = squeeze(gather(x, broadcast(indexAlong(x, twin), setAxes(x.shape(), axis, 1)), axis), axis);
    labels.erase(labels.begin() + axis);
  }
  Ints order, absent;
  for (auto [axis, label] : llvm::enumerate(all)) {
    if (llvm::is_contained(labels, label))
      order.push_back(llvm::find(labels, label) - labels.begin());
    else
      absent.push_back(static_cast<int64_t>(axis));
  }
  return unsqueeze(transpose(x, order), absent);
}

/// A product of two stacks of matrices, if that is what the labels say. The last of `all` is
/// summed.
static Tensor asMatMul(Tensors operands, SmallVector<Ints> labels, IntsRef all) {
  Ints batch, own;
  for (int64_t label : all.drop_back())
    (llvm::is_contained(labels[0], label) && llvm::is_contained(labels[1], label) ? batch : own)
        .push_back(label);
  if (own.size() != 2)
    return {};
  if (!llvm::is_contained(labels[0], own[0])) {
    std::swap(operands[0], operands[1]);
    std::swap(labels[0], labels[1]);
  }
  std::array wanted{join({batch, {own[0], all.back()}}), join({batch, {all.back(), own[1]}})};
  for (auto [x, given, order] : llvm::zip(operands, labels, wanted)) {
    if (!std::ranges::is_permutation(given, order))
      return {};
    x = alignTo(x, given, order);
  }
  if (operands[0].size(-1) != operands[1].size(-2))
    return {};
  return alignTo(matMul(operands[0], operands[1]), join({batch, own}), all.drop_back());
}

static Tensor einsum(Node &n) {
  auto equation = n.attr<std::string>("equation");
  std::erase(equation, ' ');
  auto [left, right] = llvm::StringRef(equation).split("->");
  SmallVector<llvm::StringRef> terms(llvm::split(left, ','));
  if (std::ssize(terms) != n.inputCount())
    refuse("the equation has ", terms.size(), " terms for ", n.inputCount(), " inputs");
  SmallVector<Ints> labels;
  std::map<int64_t, int> uses;
  for (auto [term, x] : llvm::zip(terms, n.inputs())) {
    labels.push_back(labelsOf(term, x.rank() - std::ssize(labelsOf(term, 0))));
    requireRank(x, std::ssize(labels.back()), std::ssize(labels.back()));
    for (int64_t label : labels.back())
      ++uses[label];
  }

  Ints all = labelsOf(right, uses.empty() ? 0 : -uses.begin()->first);
  for (auto [label, count] : uses)
    if (left.size() == equation.size() && (label < 0 || count == 1))
      all.push_back(label);
  int64_t kept = std::ssize(all);
  for (int64_t label : llvm::make_first_range(uses))
    if (!llvm::is_contained(all, label))
      all.push_back(label);
  if (all.size() != uses.size())
    refuse("each label of the result should appear once there, and in an input");

  // A stream knows attention by its two matrix products.
  if (n.streams() && n.inputCount() == 2 && std::ssize(all) == kept + 1)
    if (Tensor product = asMatMul(n.inputs(), labels, all))
      return product;

  // A label is summed away as soon as no later operand has it.
  Tensor result;
  for (auto [index, x] : llvm::enumerate(n.inputs())) {
    Tensor aligned = alignTo(x, labels[index], all);
    result = result ? result * aligned : aligned;
    Ints later = join(llvm::to_vector_of<IntsRef>(llvm::drop_begin(labels, index + 1)));
    Ints done = llvm::filter_to_vector(axisRange(kept, result.rank()), [&](int64_t axis) {
      return !llvm::is_contained(later, all[axis]);
    });
    result = reduceKeepingAxes(Combiner::Sum, result, done);
  }
  return squeeze(result, axisRange(kept, result.rank()));
}

/// The row or column `index` of each matrix. Small ones go side by side in a vector, so masking
/// all their elements is faster than fetching some.
static Tensor lineOf(Tensor matrices, Tensor index, int64_t axis) {
  constexpr int64_t kMostMasked = 8;
  if (matrices.size(-1).usual() > kMostMasked)
    return gather(matrices, broadcast(index, setAxes(matrices.shape(), matrices.rank() + axis, 1)),
                  axis);
  return reduceKeepingAxes(Combiner::Sum,
                           select(equal(indexAlong(matrices, axis), index), matrices, 0), axis);
}

/// Gaussian elimination with partial pivoting, one column in each step. A singular matrix gives 0,
/// with the gradient of a matrix just beside it, whose pivots are not 0.
static Tensor determinant(Node &n) {
  constexpr double kTinyPivot = 0x1p-50;
  Tensor x = n.input(0);
  x = withShape(x, setAxes(x.shape(), normalizeAxis(-1, x.rank()), x.size(-2)), "the matrix");
  Tensor row = indexAlong(x, -2);
  Tensor one = full(n.builder(), x.dtype(), join({x.shape().drop_back(2), {1, 1}}), 1);
  Tensors results =
      scan({one, x, one}, iota(n.builder(), x.size(-1)), false, [&](auto states, auto steps) {
        Tensor a = states[1], k = steps[0];
        auto rowOf = [](Tensor m, Tensor index) { return lineOf(m, index, -2); };
        auto columnOf = [&](Tensor m) { return lineOf(m, k, -1); };
        Tensor column = columnOf(a);
        Tensor best = indexOfExtreme(Combiner::Max, select(row < k, -1, abs(column)), -2);
        Tensor pivotRow = rowOf(a, best);
        Tensor pivot = columnOf(pivotRow);
        Tensor isZero = equal(pivot, 0);
        pivot = select(isZero, pivot + kTinyPivot, pivot);
        auto swapped = [&](Tensor m) { return select(equal(row, best), rowOf(m, k), m); };
        return Tensors{states[0] * select(equal(best, k), pivot, -pivot),
                       swapped(a) - swapped(column) / pivot * pivotRow,
                       select(isZero, 0, states[2])};
      });
  Tensor product = results[0], isSingular = equal(results[2], 0);
  return squeeze(select(isSingular, product - detach(product), product), {-2, -1});
}

void addMatrixOperators(OperatorTable &ops) {
  ops.add("MatMul", 1, [](Node &n) { return matMul(n.input(0), n.input(1)); });
  ops.add("Gemm", 1, gemm);
  ops.add("Det", 11, determinant);
  ops.add("Einsum", 12, einsum);
}

} // namespace benday::importing
