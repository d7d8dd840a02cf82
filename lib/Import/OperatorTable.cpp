#include "OperatorTable.h"

#include "Operators.h"

#include "benday/Import/Import.h"

namespace benday {

const OperatorTable &OperatorTable::instance() {
  static const OperatorTable table = [] {
    OperatorTable ops;
    addActivationOperators(ops);
    addArithmeticOperators(ops);
    addBoxOperators(ops);
    addCastOperators(ops);
    addConstantOperators(ops);
    addControlFlowOperators(ops);
    addCtcOperators(ops);
    addIndexingOperators(ops);
    addLoopOperators(ops);
    addLossOperators(ops);
    addMatrixOperators(ops);
    addMlOperators(ops);
    addNgramOperators(ops);
    addNormalizationOperators(ops);
    addOptimizerOperators(ops);
    addQuantizationOperators(ops);
    addRandomOperators(ops);
    addRankingOperators(ops);
    addRecurrentOperators(ops);
    addReductionOperators(ops);
    addRegionOperators(ops);
    addResizeOperators(ops);
    addSamplingOperators(ops);
    addSelectionOperators(ops);
    addSequenceOperators(ops);
    addShapingOperators(ops);
    addSignalOperators(ops);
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

std::map<std::string, std::pair<int64_t, bool>> OperatorTable::list() const {
  std::map<std::string, std::pair<int64_t, bool>> all;
  for (const auto &[name, versions] : entries)
    all[name.str()] = {versions.begin()->first, !withoutGradient.contains(name)};
  return all;
}

std::map<std::string, std::pair<int64_t, bool>> listOperatorEntries() {
  return OperatorTable::instance().list();
}

} // namespace benday
