#include "OperatorTable.h"

#include "Operators/Operators.h"

#include "benday/Import/Import.h"

namespace benday {

using namespace importing;

const OperatorTable &OperatorTable::instance() {
  static const OperatorTable table = [] {
    OperatorTable ops;
    // These families move or convert elements, or else choose the type to compute in themselves.
    for (auto add :
         {addBoxOperators, addCastOperators, addConstantOperators, addControlFlowOperators,
          addFeatureOperators, addIndexingOperators, addLinearModelOperators, addLoopOperators,
          addNgramOperators, addQuantizationOperators, addRandomOperators, addRankingOperators,
          addSequenceOperators, addShapingOperators, addSignalOperators, addSlicingOperators,
          addSuppressionOperators, addTreeOperators})
      add(ops);
    ops.markAsNarrow(llvm::to_vector(ops.entries.keys()));
    for (auto add :
         {addActivationOperators, addArithmeticOperators, addCtcOperators, addExperimentalOperators,
          addLossOperators, addMatrixOperators, addNormalizationOperators, addOptimizerOperators,
          addRecurrentOperators, addReductionOperators, addRegionOperators, addResizeOperators,
          addSamplingOperators, addSelectionOperators, addWindowOperators})
      add(ops);
    // ONNX Runtime's own operators.
    for (auto add : {addFusedAttentionOperators, addFusedLayerOperators, addFusedNormOperators,
                     addPackedWeightOperators, addQuantizedLayerOperators})
      add(ops);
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
