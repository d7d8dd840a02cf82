#include "Survey.h"

#include "../GraphSize.h"
#include "Call.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace benday::formats::tflite {

/// Counts the operators that `op` runs, and collects those that have no entry.
static void collectMissing(const File &file, const Operator &op, int depth, NodeBudget &budget,
                           std::set<std::string> &missing) {
  if (!findEntry(op)) {
    missing.insert(!op.isCustom                     ? op.type
                   : op.type == "edgetpu-custom-op" ? op.type + " (compiled for the Edge TPU)"
                   : op.type.starts_with("Flex")    ? op.type + " (of TensorFlow itself)"
                                                    : op.type + " (custom)");
    return;
  }
  for (std::int64_t index : subgraphsRunBy(op)) {
    const Subgraph &called = file.subgraph(index);
    budget.spend(1 + std::ssize(called.operators), text("subgraph ", index), depth);
    for (const Operator &inner : called.operators)
      collectMissing(file, inner, depth + 1, budget, missing);
  }
}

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
  std::set<std::string> all;
  for (const Operator &op : operators) {
    std::set<std::string> missing;
    collectMissing(file, op, 1, budget, missing);
    for (const std::string &type : missing)
      faults[&op].push_back(text(type, " is not supported; ", kRemedy));
    all.merge(missing);
  }
  if (!all.empty() && !areSeparable)
    refuse("these operators are not supported; ", kRemedy, ":\n  ", llvm::join(all, "\n  "));
}

} // namespace benday::formats::tflite
