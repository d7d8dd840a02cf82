// All samples go down all trees together, one level at a time. That has no jumps to mispredict.

#include "Forest.h"

namespace benday::importing {

using Branch = Forest::Branch;
using Test = Forest::Test;

static void requireBelow(int64_t index, int64_t limit, const char *what, const char *remedy) {
  if (index < 0 || index >= limit)
    refuse("a tree names ", what, " ", index, ", but there are ", limit, "; ", remedy);
}

static void requireFit(const Forest &forest, int64_t features, int64_t targets) {
  constexpr const char *kExportAgain = "export the model again";
  if (forest.roots.empty() || targets < 1)
    refuse("it has no trees or no targets; ", kExportAgain);
  int64_t nodes = std::ssize(forest.branches) + forest.leafCount;
  for (int64_t root : forest.roots)
    requireBelow(root, nodes, "node", kExportAgain);
  for (const Branch &branch : forest.branches) {
    requireBelow(branch.feature, features, "feature",
                 "pass as many features as the model was fitted on");
    for (int64_t child : branch.children)
      requireBelow(child, nodes, "node", kExportAgain);
  }
  for (const Forest::Vote &vote : forest.votes)
    requireBelow(vote.target, targets, "target", kExportAgain);
}

/// The count of branches on the longest way to a leaf.
static int64_t depthOf(const Forest &forest) {
  llvm::DenseSet<int64_t> level(llvm::from_range, forest.roots);
  for (int64_t depth = 0, count = std::ssize(forest.branches); depth <= count; ++depth) {
    for (int64_t node : std::exchange(level, {}))
      if (node < count)
        level.insert_range(forest.branches[node].children);
    if (level.empty())
      return depth;
  }
  refuse("the nodes of a tree form a cycle; export the model again");
}

namespace {

/// The branch at which each sample stands in each tree.
class Position {
public:
  Position(Node &n, const Forest &forest, Tensor at) : n(n), forest(forest), at(at) {}

  /// A property of those branches.
  template <typename Property>
  Tensor own(DType dtype, Property property) const {
    Numbers table;
    for (const Branch &branch : forest.branches)
      table.push_back(static_cast<double>(std::invoke(property, branch)));
    if (llvm::all_equal(table))
      return full(n.builder(), dtype, at.shape(), table.front());
    return take(n.makeVector(table, dtype), at, 0);
  }

  Tensor passes(Tensor x) const {
    Tensor value = gather(x, own(DType::Int64, &Branch::feature), 1);
    Tensor split = own(x.dtype(), &Branch::split), kind = own(DType::Int32, &Branch::test);
    Tensor passed = isNaN(value) & (own(DType::Int32, &Branch::passesNaN) > 0);
    for (int number : llvm::seq_inclusive(0, static_cast<int>(Test::InSet)))
      if (auto test = static_cast<Test>(number);
          llvm::any_of(forest.branches, [&](const Branch &branch) { return branch.test == test; }))
        passed = passed | (equal(kind, number) & apply(test, value, split));
    return passed;
  }

  Tensor next(Tensor x) const {
    Ints children;
    for (const Branch &branch : forest.branches)
      llvm::append_range(children, branch.children);
    return take(n.makeVector(children), 2 * at + cast(passes(x), DType::Int64), 0);
  }

private:
  Tensor apply(Test test, Tensor value, Tensor split) const {
    switch (test) {
    case Test::AtMost:
      return value <= split;
    case Test::Below:
      return value < split;
    case Test::AtLeast:
      return value >= split;
    case Test::Above:
      return value > split;
    case Test::Equal:
      return equal(value, split);
    case Test::Unequal:
      return ~equal(value, split);
    case Test::InSet:
      return isInSet(value);
    }
    llvm_unreachable("unknown test");
  }

  /// Each set is a row of a table, filled up with NaN. Branches without one share the first row.
  Tensor isInSet(Tensor value) const {
    size_t width = 1;
    for (const Branch &branch : forest.branches)
      width = std::max(width, branch.members.size());
    Numbers table(width, NAN);
    Tensor row = own(DType::Int64, [&](const Branch &branch) -> size_t {
      if (branch.members.empty())
        return 0;
      requireFewIndices(static_cast<double>(table.size() + width));
      llvm::append_range(table, branch.members);
      table.append(width - branch.members.size(), NAN);
      return table.size() / width - 1;
    });
    auto columns = static_cast<int64_t>(width);
    Tensor sets =
        reshape(n.makeVector(table, value.dtype()), {std::ssize(table) / columns, columns});
    return reduce(Combiner::Max, equal(unsqueeze(value, -1), take(sets, row, 0)), -1);
  }

  Node &n;
  const Forest &forest;
  Tensor at;
};

} // namespace

/// [samples, trees].
static Tensor leavesReached(Node &n, const Forest &forest, Tensor x) {
  int64_t branches = std::ssize(forest.branches), depth = depthOf(forest);
  Tensor at = broadcast(n.makeVector(forest.roots), {x.size(0), std::ssize(forest.roots)});
  if (depth > 0)
    at = scan(at, iota(n.builder(), depth), false, [&](ArrayRef<Tensor> now, auto) {
      Tensor next = Position(n, forest, min(now[0], branches - 1)).next(x);
      return Tensors{select(now[0] < branches, next, now[0])};
    })[0];
  return at - branches;
}

static double combined(Combiner combiner, double a, double b) {
  return combiner == Combiner::Sum   ? a + b
         : combiner == Combiner::Min ? std::min(a, b)
                                     : std::max(a, b);
}

Tensor Forest::decide(Node &n, Tensor x, int64_t targets, Combiner combiner) const {
  requireFit(*this, x.size(1).fixed("choosing features"), targets);
  Tensor leaves = leavesReached(n, *this, x);

  // A leaf of a boosted tree votes for one target, and one of a random forest for all.
  Ints targetOfLeaf(leafCount, -1);
  bool isSparse = targets > 1 && llvm::all_of(votes, [&](const Vote &vote) {
                    return std::exchange(targetOfLeaf[vote.leaf], vote.target) < 0;
                  });
  int64_t width = isSparse ? 1 : targets;
  requireFewIndices(static_cast<double>(leafCount) * static_cast<double>(width));
  double noVote = combiner == Combiner::Sum ? 0 : combiner == Combiner::Min ? INFINITY : -INFINITY;
  Numbers table(leafCount * width, noVote);
  for (const Vote &vote : votes) {
    double &entry = table[vote.leaf * width + (isSparse ? 0 : vote.target)];
    entry = combined(combiner, entry, vote.weight);
  }

  Tensor weights = take(reshape(n.makeVector(table, x.dtype()), {leafCount, width}), leaves, 0);
  Tensor y =
      isSparse
          ? scatter(combiner, full(n.builder(), x.dtype(), {x.size(0), targets}, noVote),
                    take(max(n.makeVector(targetOfLeaf), 0), leaves, 0), squeeze(weights, 2), 1)
          : reduce(combiner, weights, 1);
  return combiner == Combiner::Sum ? y : select(equal(y, noVote), 0, y);
}

} // namespace benday::importing
