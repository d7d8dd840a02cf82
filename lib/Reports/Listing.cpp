#include "benday/Reports/Listing.h"

#include "benday/Driver/Graph.h"
#include "benday/Driver/Pipeline.h"

namespace benday {

std::vector<std::vector<std::string>> listOperations(const ModelFile &model,
                                                     const CompileOptions &options) {
  std::vector<std::vector<std::string>> graphs;
  withGraph(model, options, [&](ImportedGraph &graph) {
    runPhase(*graph.module, Phase::Rewrite, options);
    graph.function->walk<mlir::WalkOrder::PreOrder>([&](mlir::Block *block) {
      std::vector<std::string> &names = graphs.emplace_back();
      for (Operation &op : block->without_terminator())
        if (!mlir::isa<ConstantOp, WeightOp, StateOp, WatchOp>(op))
          names.push_back(op.getName().stripDialect().str());
    });
  });
  return graphs;
}

std::map<std::string, std::pair<std::int64_t, bool>> importedOperators() {
  return listOperatorEntries();
}

std::vector<std::string> dialectOperations() {
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  context->loadDialect<BendayDialect>();
  std::vector<std::string> names;
  for (mlir::RegisteredOperationName name : context->getRegisteredOperations())
    if (name.getDialectNamespace() == BendayDialect::getDialectNamespace())
      names.push_back(name.stripDialect().str());
  return names;
}

} // namespace benday
