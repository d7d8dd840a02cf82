// Operators of the domain ai.onnx.ml.

#include "Operators.h"

namespace benday::importing {

/// A list of indices, each of which must lie below `limit`.
static Ints indicesBelow(Node &n, llvm::StringRef name, int64_t limit) {
  auto indices = n.attr<Ints>(name);
  if (llvm::any_of(indices, [&](int64_t index) { return index < 0 || index >= limit; }))
    refuse("the attribute \"", name.str(), "\" has an index that is not below ", limit);
  return indices;
}

/// Where each node goes on one `side`. The leaves are numbered after the nodes.
static Ints childrenOn(Node &n, llvm::StringRef side, int64_t nodes, int64_t leaves) {
  auto children = n.attr<Ints>(text("nodes_", side.str(), "nodeids"));
  auto areLeaves = n.attr<Ints>(text("nodes_", side.str(), "leafs"));
  if (std::ssize(children) != nodes || std::ssize(areLeaves) != nodes)
    refuse("the attributes of the nodes should each have ", nodes, " entries");
  for (auto [child, isLeaf] : llvm::zip(children, areLeaves)) {
    if (child < 0 || child >= (isLeaf ? leaves : nodes))
      refuse("a node of a tree has the child ", child, ", which does not exist");
    child += isLeaf ? nodes : 0;
  }
  return children;
}

static int64_t depthOfTrees(IntsRef roots, IntsRef onTrue, IntsRef onFalse) {
  int64_t depth = 0, nodes = std::ssize(onTrue);
  for (llvm::DenseSet<int64_t> level(llvm::from_range, roots); !level.empty(); ++depth) {
    if (depth == nodes)
      refuse("the nodes of a tree form a cycle; export the model again");
    for (int64_t node : std::exchange(level, {}))
      for (int64_t child : {onTrue[node], onFalse[node]})
        if (child < nodes)
          level.insert(child);
  }
  return depth;
}

/// Whether `value` is in the set of the node `at`. The sets are listed with a NaN after each.
static Tensor isInSet(Tensor value, Tensor at, Tensor hasSet, Tensor members) {
  requireRank(members, 1, 1);
  Tensor ownSet = unsqueeze(take(runningCount(hasSet) - 1, at, 0), -1);
  Tensor matches =
      equal(unsqueeze(value, -1), members) & equal(ownSet, runningCount(isNaN(members)));
  return reduce(Combiner::Max, matches, -1);
}

/// [rows, trees]: the leaf that each row reaches. All go down one level at a time.
static Tensor reachLeaves(Node &n, Tensor x, int64_t leaves) {
  Ints features = indicesBelow(n, "nodes_featureids", x.size(1).fixed("choosing features"));
  int64_t nodes = std::ssize(features);
  Ints roots = indicesBelow(n, "tree_roots", nodes);
  Ints onTrue = childrenOn(n, "true", nodes, leaves),
       onFalse = childrenOn(n, "false", nodes, leaves);
  Tensor modes = n.attr<Tensor>("nodes_modes"), splits = n.attr<Tensor>("nodes_splits");
  Tensor nanPasses = n.makeVector(n.attr("nodes_missing_value_tracks_true", Ints(nodes, 0)));
  for (Tensor list : {modes, splits, nanPasses})
    requireShape(list, nodes, "an attribute of the nodes");
  constexpr int64_t kMemberMode = 6;
  check(modes <= kMemberMode, "a node of a tree has an unknown mode");

  Tensor start = broadcast(n.makeVector(roots), {x.size(0), std::ssize(roots)});
  Tensor levels = iota(n.builder(), depthOfTrees(roots, onTrue, onFalse));
  return scan(start, levels, false,
              [&](ArrayRef<Tensor> at, auto) {
                auto own = [&](Tensor list) { return take(list, at[0], 0); };
                Tensor value = gather(x, own(n.makeVector(features)), 1), split = own(splits);
                Tensors tests{value <= split, value<split, value >= split, value> split,
                              equal(value, split), ~equal(value, split)};
                if (n.has("membership_values"))
                  tests.push_back(isInSet(value, at[0], equal(modes, kMemberMode),
                                          n.attr<Tensor>("membership_values")));
                Tensor passes = isNaN(value) & (own(nanPasses) > 0), mode = own(modes);
                for (auto [number, test] : llvm::enumerate(tests))
                  passes = passes | (equal(mode, number) & test);
                Tensor next = select(passes, own(n.makeVector(onTrue)), own(n.makeVector(onFalse)));
                return Tensors{select(at[0] < nodes, next, at[0])};
              })[0] -
         nodes;
}

static Tensor treeEnsemble(Node &n) {
  Tensor x = n.input(0), weights = n.attr<Tensor>("leaf_weights");
  requireRank(x, 2, 2);
  n.ignore("nodes_hitrates");
  auto count = n.attr<int64_t>("n_targets");
  Tensor targets = n.makeVector(indicesBelow(n, "leaf_targetids", count));
  requireShape(weights, targets.shape(), "the attribute \"leaf_weights\"");
  Tensor leaves = reachLeaves(n, x, weights.size(0).fixed());
  auto gatherInto = [&](Combiner combiner, Tensor values) {
    Tensor start = broadcast(identity(n.builder(), values.dtype(), combiner), {x.size(0), count});
    return scatter(combiner, start, take(targets, leaves, 0), values, 1);
  };

  // The numbers of ONNX: the mean, the sum, the least, the largest.
  int64_t aggregate = n.attr("aggregate_function", 1), transform = n.attr("post_transform", 0);
  if (aggregate < 0 || aggregate > 3 || transform < 0 || transform > 2)
    refuse("aggregate_function ", aggregate, " with post_transform ", transform,
           " is not supported; export the model with no transform, a softmax or a logistic one");
  Tensor y = gatherInto(aggregate == 2   ? Combiner::Min
                        : aggregate == 3 ? Combiner::Max
                                         : Combiner::Sum,
                        atLeastFloat32(take(weights, leaves, 0)));
  if (aggregate == 0)
    y = y / leaves.size(1).fixed();
  if (aggregate > 1)
    y = select(gatherInto(Combiner::Max, leaves >= 0), y, 0);
  return cast(transform == 1 ? softmax(y, 1) : transform == 2 ? sigmoid(y) : y, x.dtype());
}

static Tensor extractFeatures(Node &n) {
  Tensor x = n.input(0).rank() == 1 ? unsqueeze(n.input(0), 0) : n.input(0);
  Tensor indices = reshape(n.input(1), product(n.input(1).shape()));
  return take(x, checkedIndices(indices, x.size(-1)), -1);
}

void addMlOperators(OperatorTable &ops) {
  ops.add("ai.onnx.ml.ArrayFeatureExtractor", 1, extractFeatures);
  ops.add("ai.onnx.ml.Binarizer", 1, [](Node &n) {
    Tensor x = n.input(0);
    return cast(cast(x, DType::Float64) > n.attr("threshold", 0.0), x.dtype());
  });
  ops.add("ai.onnx.ml.TreeEnsemble", 5, treeEnsemble);
  ops.markWithoutGradient("ai.onnx.ml.Binarizer");
  ops.markWithoutGradient("ai.onnx.ml.TreeEnsemble");
}

} // namespace benday::importing
