#include "OperatorTable.h"

#include "Operators.h"

namespace benday {

const OperatorTable &OperatorTable::instance() {
  static const OperatorTable table = [] {
    OperatorTable ops;
    addActivationOperators(ops);
    addArithmeticOperators(ops);
    addBoxOperators(ops);
    addConstantOperators(ops);
    addControlFlowOperators(ops);
    addCtcOperators(ops);
    addIndexingOperators(ops);
    addLossOperators(ops);
    addMatrixOperators(ops);
    addNgramOperators(ops);
    addNormalizationOperators(ops);
    addQuantizationOperators(ops);
    addRandomOperators(ops);
    addRankingOperators(ops);
    addRecurrentOperators(ops);
    addReductionOperators(ops);
    addRegionOperators(ops);
    addResizeOperators(ops);
    addShapingOperators(ops);
    addSlicingOperators(ops);
    addWindowOperators(ops);
    return ops;
  }();
  return table;
}

const OperatorTable::Entry *OperatorTable::find(llvm::StringRef name, int64_t opset) const {
  auto versions = entries.find(name);
  if (versions == entries.end())
    return nullptr;
  auto later = versions->second.upper_bound(opset);
  return later == versions->second.begin() ? nullptr : &std::prev(later)->second;
}

} // namespace benday
