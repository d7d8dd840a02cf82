#include "Survey.h"

#include "../GraphSize.h"
#include "Call.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace benday::formats::tflite {

namespace {

/// What running an operator or a subgraph involves.
struct Reach {
  std::int64_t operators = 0;
  /// Of the subgraphs within it.
  int depth = 0;
  /// The operators that have no entry.
  std::set<std::string> missing;
};

/// Walks each subgraph once, however many operators run it.
class Walker {
public:
  Walker(const File &file, NodeBudget &budget) : file(file), budget(budget) {}

  void add(const Operator &op, int depth, Reach &reach) {
    if (!findEntry(op)) {
      reach.missing.insert(!op.isCustom ? op.type
                           : op.type == "edgetpu-custom-op"
                               ? op.type + " (compiled for the Edge TPU)"
                           : op.type.starts_with("Flex") ? op.type + " (of TensorFlow itself)"
                                                         : op.type + " (custom)");
      return;
    }
    for (std::int64_t index : subgraphsRunBy(op)) {
      const Reach &called = reachOf(index, depth);
      reach.operators += called.operators;
      reach.depth = std::max(reach.depth, called.depth + 1);
      reach.missing.insert(called.missing.begin(), called.missing.end());
    }
  }

private:
  const Reach &reachOf(std::int64_t index, int depth) {
    if (auto found = known.find(index); found != known.end()) {
      budget.spend(found->second.operators, text("subgraph ", index), depth + found->second.depth);
      return found->second;
    }
    const std::vector<Operator> &operators = file.subgraph(index).operators;
    Reach reach{.operators = 1 + std::ssize(operators)};
    budget.spend(reach.operators, text("subgraph ", index), depth);
    for (const Operator &inner : operators)
      add(inner, depth + 1, reach);
    return known[index] = std::move(reach);
  }

  const File &file;
  NodeBudget &budget;
  std::map<std::int64_t, Reach> known;
};

} // namespace

static bool sharesState(const Subgraph &subgraph) {
  std::set<std::int64_t> used;
  auto isUsedAgain = [&](std::int64_t index) {
    return index >= 0 && subgraph.tensors[index].isVariable && !used.insert(index).second;
  };
  return llvm::any_of(subgraph.tensors, [](const FileTensor &x) { return x.isHandle(); }) ||
         llvm::any_of(subgraph.outputs, isUsedAgain) ||
         llvm::any_of(subgraph.operators, [&](const Operator &op) {
           return op.outputs.empty() || llvm::any_of(op.inputs, isUsedAgain);
         });
}

Survey::Survey(const File &file, std::int64_t main)
    : areSeparable(llvm::none_of(file.subgraphs, sharesState)) {
  constexpr const char *kRemedy = "convert the model with TFLITE_BUILTINS alone, and do not "
                                  "compile it for an accelerator";
  const std::vector<Operator> &operators = file.subgraph(main).operators;
  NodeBudget budget(text("subgraph ", main, " and those that it calls"));
  budget.spend(1 + std::ssize(operators), text("subgraph ", main), 0);
  Walker walker(file, budget);
  std::set<std::string> all;
  for (const Operator &op : operators) {
    Reach reach;
    walker.add(op, 1, reach);
    for (const std::string &type : reach.missing)
      faults[&op].push_back(text(type, " is not supported; ", kRemedy));
    all.merge(reach.missing);
  }
  if (!all.empty() && !areSeparable)
    refuse("these operators are not supported; ", kRemedy, ":\n  ", llvm::join(all, "\n  "));
}

} // namespace benday::formats::tflite
