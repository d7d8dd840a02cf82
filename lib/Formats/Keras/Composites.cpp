#include "Composites.h"

#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <numbers>

namespace benday::formats::keras {

std::int64_t fixedSize(const Tensor &x, std::int64_t axis) {
  if (!x.size(axis).isFixed())
    refuse("it needs a fixed size for axis ", x.axis(axis), " of the shape ", toString(x.shape),
           "; declare such an input");
  return x.size(axis).fixed();
}

static Tensor countTo(const Tensor &end, const Size &count) {
  GraphWriter &graph = *end.graph;
  return node("Range", {scalar(graph, 0, DType::Int64), end, scalar(graph, 1, DType::Int64)},
              {count});
}

Tensor countTo(GraphWriter &graph, std::int64_t count) {
  return countTo(scalar(graph, static_cast<double>(count), DType::Int64), count);
}

Tensor positionsAlong(const Tensor &x, std::int64_t axis) {
  return countTo(squeeze(sizesOf(x, x.axis(axis), x.axis(axis) + 1), {0}), x.size(axis));
}

Tensor stepsBetween(const Tensor &query, const Tensor &key, std::int64_t axis) {
  Tensor own = unsqueeze(positionsAlong(query, axis), {1});
  return own - positionsAlong(key, axis);
}

Tensor takeAlong(const Tensor &x, const Tensor &indices, std::int64_t axis) {
  Sizes shape = x.shape;
  shape.insert(shape.erase(shape.begin() + x.axis(axis)), indices.shape.begin(),
               indices.shape.end());
  return node("Gather", {x, cast(indices, DType::Int64)}, shape, {{"axis", x.axis(axis)}});
}

Tensor repeatEach(const Tensor &x, std::int64_t count, std::int64_t axis) {
  if (count == 1)
    return x.withMask({});
  axis = x.axis(axis);
  Ints spread(x.rank() + 1, 1), factors(x.rank(), 1);
  spread[axis + 1] = factors[axis] = count;
  Sizes shape = x.shape;
  shape[axis] *= count;
  Tensor copies = node("Expand", {unsqueeze(x, {axis + 1}), constantInts(*x.graph, spread)}, {});
  return node("Reshape", {copies, sizesOf(x, 0, x.rank()) * constantInts(*x.graph, factors)},
              shape);
}

Tensor padSymmetrically(const Tensor &x, std::int64_t axis, std::int64_t before,
                        std::int64_t after) {
  if (x.size(axis).isFixed() && std::max(before, after) > x.size(axis).fixed())
    refuse("it mirrors more than an axis of ", x.size(axis), " holds; use a larger input");
  Tensors parts{x};
  if (before > 0)
    parts.insert(parts.begin(), flip(slice(x, axis, 0, before), axis));
  if (after > 0)
    parts.push_back(flip(slice(x, axis, -after, {}), axis));
  return parts.size() == 1 ? x.withMask({}) : concat(parts, axis);
}

Tensor markIndices(const Tensor &indices, std::int64_t count) {
  return compare("Equal", unsqueeze(cast(indices, DType::Int64), {-1}),
                 countTo(*indices.graph, count));
}

Tensor binIndices(const Tensor &x, const Tensor &bounds) {
  requireRank(bounds, 1, 1);
  // NaN lands in the last bin.
  Tensor isReached = map("Not", {compare("Less", unsqueeze(x, {-1}), bounds)});
  return reduce("ReduceSum", cast(isReached, DType::Int32), {-1}, false);
}

Tensor runningSum(const Tensor &x, std::int64_t axis, bool isExclusive, bool isReversed) {
  return node("CumSum", {x, scalar(*x.graph, static_cast<double>(x.axis(axis)), DType::Int64)},
              x.shape,
              {{"exclusive", std::int64_t(isExclusive)}, {"reverse", std::int64_t(isReversed)}});
}

Tensor foldLeadingAxes(const Tensor &x) {
  requireRank(x, 2, x.rank());
  Sizes shape = x.shape.drop_front();
  shape[0] *= x.size(0);
  Tensor sizes = concat({constantInts(*x.graph, {-1}), sizesOf(x, 2, x.rank())}, 0);
  return node("Reshape", {x, sizes}, shape);
}

Tensor unfoldLeadingAxes(const Tensor &y, const Tensor &like) {
  requireRank(y, 1, y.rank());
  Sizes shape = y.shape;
  shape[0] = like.size(1);
  shape.insert(shape.begin(), like.size(0));
  return node("Reshape", {y, concat({sizesOf(like, 0, 2), sizesOf(y, 1, y.rank())}, 0)}, shape);
}

Tensor batchedProduct(const Tensor &a, const Tensor &b) {
  Size rows = a.size(-2), columns = b.size(-1);
  requireRank(b, 2, b.rank());
  Sizes shape = jointShape(a.shape.drop_back(2), b.shape.drop_back(2));
  shape.insert(shape.end(), {rows, columns});
  return node("MatMul", {a, b}, shape);
}

constexpr llvm::StringLiteral kEllipsis = "...";

/// The letters that occur once, in the order of the alphabet, after the axes of an ellipsis.
static std::string impliedResult(llvm::StringRef operands) {
  std::string letters;
  for (char letter : operands)
    if (llvm::isAlpha(letter) && operands.count(letter) == 1)
      letters += letter;
  std::ranges::sort(letters);
  return (operands.contains(kEllipsis) ? kEllipsis.str() : "") + letters;
}

Tensor sumOfProducts(std::string equation, const Tensors &factors) {
  std::erase(equation, ' ');
  auto refuseEquation = [&] {
    refuse("the equation \"", equation, "\" does not fit its operands; check their shapes");
  };
  auto [left, right] = llvm::StringRef(equation).split("->");
  std::string result = left.size() < equation.size() ? right.str() : impliedResult(left);
  llvm::SmallVector<llvm::StringRef> terms;
  left.split(terms, ',');
  if (terms.size() != factors.size())
    refuseEquation();

  std::map<char, Sizes> sizes;
  for (auto [term, x] : llvm::zip(terms, factors)) {
    auto [before, after] = term.split(kEllipsis);
    std::int64_t elided = x.rank() - std::ssize(before) - std::ssize(after);
    std::string letters = text(before.str(), after.str());
    if (elided < 0 || (elided > 0 && before == term) || !llvm::all_of(letters, llvm::isAlpha))
      refuseEquation();
    sizes['.'] = jointShape(sizes['.'], x.shape.slice(before.size(), elided));
    for (auto [place, letter] : llvm::enumerate(letters))
      sizes[letter] =
          jointShape(sizes[letter], x.shape[place + (place < before.size() ? 0 : elided)]);
  }
  Sizes shape;
  for (llvm::StringRef rest = result; !rest.empty();) {
    if (!sizes.contains(rest.front()))
      refuseEquation();
    llvm::append_range(shape, sizes[rest.front()]);
    rest = rest.substr(rest.starts_with(kEllipsis) ? kEllipsis.size() : 1);
  }
  return node("Einsum", factors, shape, {{"equation", text(left.str(), "->", result)}});
}

Tensor angleOf(const Tensor &y, const Tensor &x) {
  // The inverse tells -0 from 0.
  auto isNegative = [](const Tensor &v) { return compare("Less", v + 1 / v, 0); };
  Tensor slope = where(compare("Equal", y, 0), where(compare("Equal", x, x), y, x), y / x);
  Tensor halfTurn =
      where(isNegative(y), -std::numbers::pi, scalar(*y.graph, std::numbers::pi, y.dtype));
  return map("Atan", {slope}) + where(isNegative(x), halfTurn, 0);
}

} // namespace benday::formats::keras
