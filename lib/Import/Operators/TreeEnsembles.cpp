// The decision trees of the domain ai.onnx.ml. Its opset 5 has TreeEnsemble, but converters still
// write the classifier and the regressor that it replaces.

#include "Forest.h"

namespace benday::importing {

using Test = Forest::Test;

static Numbers numbersIn(Node &n, llvm::StringRef tensorAttribute) {
  Numbers numbers;
  n.applyStandard(
      [&](Node &) {
        numbers = n.constantFloats(0);
        return Tensors();
      },
      n.attr<Tensor>(tensorAttribute));
  return numbers;
}

/// A list of floats, or the tensor that takes its place for more digits.
static Numbers numbersOf(Node &n, const std::string &name) {
  return n.has(name + "_as_tensor") ? numbersIn(n, name + "_as_tensor") : n.attrOr(name, Numbers());
}

static void requireEqualLengths(std::initializer_list<size_t> lengths, const char *what) {
  if (!llvm::all_equal(lengths))
    refuse("the lists of its ", what, " differ in length; export the model again");
}

/// The branches that all three operators describe alike, still without tests and children.
static std::vector<Forest::Branch> readBranches(Node &n, const Numbers &splits) {
  n.ignore("nodes_hitrates");
  n.ignore("nodes_hitrates_as_tensor");
  auto features = n.attr<Ints>("nodes_featureids");
  Ints nanPasses = n.attr("nodes_missing_value_tracks_true", Ints());
  if (nanPasses.empty())
    nanPasses.resize(features.size());
  requireEqualLengths({splits.size(), features.size(), nanPasses.size()}, "nodes");
  std::vector<Forest::Branch> branches;
  for (auto [feature, split, passesNaN] : llvm::zip(features, splits, nanPasses))
    branches.push_back({feature, Test::AtMost, split, {}, passesNaN != 0});
  return branches;
}

/// TreeEnsemble lists branches and leaves apart, and refers to them by position.
static Forest readPositionalForest(Node &n) {
  Numbers tests = numbersIn(n, "nodes_modes"), weights = numbersIn(n, "leaf_weights");
  auto targets = n.attr<Ints>("leaf_targetids");
  Forest forest{n.attr<Ints>("tree_roots"),
                readBranches(n, numbersIn(n, "nodes_splits")),
                std::ssize(weights),
                {}};
  requireEqualLengths({weights.size(), targets.size()}, "leaves");
  for (int64_t leaf : llvm::seq(forest.leafCount))
    forest.votes.push_back({leaf, targets[leaf], weights[leaf]});

  int64_t count = std::ssize(forest.branches);
  for (auto [passes, side] : llvm::enumerate(std::array{"false", "true"})) {
    auto children = n.attr<Ints>(text("nodes_", side, "nodeids"));
    auto areLeaves = n.attr<Ints>(text("nodes_", side, "leafs"));
    requireEqualLengths({forest.branches.size(), tests.size(), children.size(), areLeaves.size()},
                        "nodes");
    for (auto [branch, child, isLeaf] : llvm::zip(forest.branches, children, areLeaves)) {
      if (child < 0 || child >= (isLeaf ? forest.leafCount : count))
        refuse("a node of a tree has the child ", child, ", which does not exist");
      branch.children[passes] = child + (isLeaf ? count : 0);
    }
  }

  // The sets follow each other, with a NaN after each.
  Numbers members = n.has("membership_values") ? numbersIn(n, "membership_values") : Numbers();
  ArrayRef rest(members);
  for (auto [branch, test] : llvm::zip(forest.branches, tests)) {
    if (!(test >= 0 && test <= static_cast<int>(Test::InSet)))
      refuse("a node of a tree has an unknown mode; export the model again");
    branch.test = static_cast<Test>(static_cast<int>(test));
    if (branch.test != Test::InSet)
      continue;
    llvm::append_range(branch.members,
                       rest.take_until([](double member) { return std::isnan(member); }));
    rest = rest.drop_front(std::min(branch.members.size() + 1, rest.size()));
  }
  return forest;
}

static Test testNamed(const std::string &mode) {
  constexpr std::array<llvm::StringRef, 6> kModes{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                  "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto *found = llvm::find(kModes, mode);
  if (found == kModes.end())
    refuseChoice("nodes_modes", mode);
  return static_cast<Test>(found - kModes.begin());
}

/// The older operators list all nodes together, and refer to one by the numbers of its tree and of
/// itself. The attributes of their votes start with `prefix`. A tree's first node is its root.
static Forest readNumberedForest(Node &n, const std::string &prefix) {
  std::vector<Forest::Branch> nodes = readBranches(n, numbersOf(n, "nodes_values"));
  auto modes = n.attr<SmallVector<std::string>>("nodes_modes");
  auto trees = n.attr<Ints>("nodes_treeids"), ids = n.attr<Ints>("nodes_nodeids");
  auto onTrue = n.attr<Ints>("nodes_truenodeids"), onFalse = n.attr<Ints>("nodes_falsenodeids");
  requireEqualLengths(
      {nodes.size(), modes.size(), trees.size(), ids.size(), onTrue.size(), onFalse.size()},
      "nodes");

  Forest forest;
  int64_t branchCount = std::ssize(nodes) - llvm::count(modes, "LEAF"), nextBranch = 0;
  std::map<std::pair<int64_t, int64_t>, int64_t> places;
  std::set<int64_t> rooted;
  for (auto [tree, id, mode] : llvm::zip(trees, ids, modes)) {
    int64_t place = mode == "LEAF" ? branchCount + forest.leafCount++ : nextBranch++;
    if (!places.try_emplace({tree, id}, place).second)
      refuse("tree ", tree, " has two nodes numbered ", id, "; export the model again");
    if (rooted.insert(tree).second)
      forest.roots.push_back(place);
  }
  auto placeOf = [&](int64_t tree, int64_t id) {
    auto found = places.find({tree, id});
    if (found == places.end())
      refuse("tree ", tree, " has no node ", id, "; export the model again");
    return found->second;
  };
  for (auto [node, tree, mode, passed, failed] : llvm::zip(nodes, trees, modes, onTrue, onFalse))
    if (mode != "LEAF") {
      node.test = testNamed(mode);
      node.children = {placeOf(tree, failed), placeOf(tree, passed)};
      forest.branches.push_back(node);
    }

  auto voteTrees = n.attr<Ints>(prefix + "treeids"), voters = n.attr<Ints>(prefix + "nodeids");
  auto targets = n.attr<Ints>(prefix + "ids");
  Numbers weights = numbersOf(n, prefix + "weights");
  requireEqualLengths({voteTrees.size(), voters.size(), targets.size(), weights.size()}, "leaves");
  for (auto [tree, id, target, weight] : llvm::zip(voteTrees, voters, targets, weights))
    if (int64_t leaf = placeOf(tree, id) - branchCount; leaf >= 0)
      forest.votes.push_back({leaf, target, weight});
  return forest;
}

/// In the order of ONNX's numbers for them.
enum class Aggregate : std::uint8_t { Mean, Sum, Min, Max };

static Tensor aggregated(Node &n, const Forest &forest, Aggregate aggregate) {
  Tensor y = forest.decide(n, samplesOf(n), n.attr<int64_t>("n_targets"),
                           aggregate == Aggregate::Min   ? Combiner::Min
                           : aggregate == Aggregate::Max ? Combiner::Max
                                                         : Combiner::Sum);
  return aggregate == Aggregate::Mean ? y / forest.roots.size() : y;
}

template <typename Choice>
static Choice numberedChoice(Node &n, const char *name, Choice fallback, Choice last) {
  int64_t number = n.attr(name, static_cast<int>(fallback));
  if (number < 0 || number > static_cast<int>(last))
    refuseChoice(name, text(number));
  return static_cast<Choice>(number);
}

static Tensor treeEnsemble(Node &n) {
  Tensor y = aggregated(n, readPositionalForest(n),
                        numberedChoice(n, "aggregate_function", Aggregate::Sum, Aggregate::Max));
  auto transform = numberedChoice(n, "post_transform", PostTransform::None, PostTransform::Probit);
  return cast(transformed(y, transform), n.input(0).dtype());
}

static Tensor withBase(Node &n, Tensor scores, const Numbers &base) {
  if (base.empty())
    return scores;
  Tensor row = n.makeVector(base, scores.dtype());
  if (base.size() > 1)
    requireShape(row, scores.size(1), "the attribute \"base_values\"");
  return scores + row;
}

static Tensor treeRegressor(Node &n) {
  using enum Aggregate;
  auto aggregate = n.choice<Aggregate>(
      "aggregate_function", {{"SUM", Sum}, {"AVERAGE", Mean}, {"MIN", Min}, {"MAX", Max}});
  Tensor y = aggregated(n, readNumberedForest(n, "target_"), aggregate);
  y = withBase(n, y, numbersOf(n, "base_values"));
  return cast(transformed(y, postTransformOf(n)), DType::Float32);
}

static Tensors treeClassifier(Node &n) {
  Classes classes(n, "classlabels_int64s");
  Forest forest = readNumberedForest(n, "class_");
  PostTransform transform = postTransformOf(n);
  Numbers base = numbersOf(n, "base_values");
  // Of two classes, converters give only the second one's score, and file it under the first.
  bool hasOneScore = classes.count() == 2 &&
                     llvm::all_of(forest.votes, [](const auto &vote) { return vote.target == 0; });
  if (hasOneScore && base.size() == 2)
    base.pop_back();
  Tensor scores = withBase(
      n, forest.decide(n, samplesOf(n), hasOneScore ? 1 : classes.count(), Combiner::Sum), base);
  if (hasOneScore) {
    bool isChance = (transform == PostTransform::None || transform == PostTransform::Probit) &&
                    llvm::all_of(forest.votes, [](const auto &vote) { return vote.weight >= 0; });
    scores = concat({isChance ? 1 - scores : -scores, scores}, 1);
  }
  return {classes.labelOfBest(scores), cast(transformed(scores, transform), DType::Float32)};
}

void addTreeOperators(OperatorTable &ops) {
  ops.add("ai.onnx.ml.TreeEnsemble", 5, treeEnsemble);
  ops.add("ai.onnx.ml.TreeEnsembleClassifier", 1, treeClassifier);
  ops.add("ai.onnx.ml.TreeEnsembleRegressor", 1, treeRegressor);
  for (const char *kind : {"", "Classifier", "Regressor"})
    ops.markWithoutGradient(text("ai.onnx.ml.TreeEnsemble", kind));
}

} // namespace benday::importing
