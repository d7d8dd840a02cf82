#include "benday/Reports/Listing.h"

#include "benday/Autodiff/Passes.h"
#include "benday/Driver/Pipeline.h"
#include "benday/Patterns/Passes.h"
#include "benday/Support/Error.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

namespace benday {

std::vector<std::vector<std::string>> listOperations(const ModelFile &model,
                                                     const CompileOptions &options) {
  std::unique_ptr<mlir::MLIRContext> context = createContext();
  context->loadDialect<BendayDialect, mlir::func::FuncDialect>();
  auto module =
      mlir::parseSourceString<mlir::ModuleOp>(emit(model, options, Stage::Benday), context.get());
  mlir::PassManager passes(context.get(), "builtin.module", mlir::PassManager::Nesting::Implicit);
  addPatternPasses(passes, options.patterns);
  passes.addPass(createAutodiffPass());
  if (!options.loss.empty())
    addPatternPasses(passes, options.patterns);
  if (!module || mlir::failed(passes.run(*module)))
    refuse(model.label(), ": its operations cannot be listed, because it does not compile");

  std::vector<std::vector<std::string>> graphs;
  for (auto function : module->getOps<mlir::func::FuncOp>())
    function->walk<mlir::WalkOrder::PreOrder>([&](mlir::Block *block) {
      std::vector<std::string> &names = graphs.emplace_back();
      for (Operation &op : block->without_terminator())
        if (!mlir::isa<ConstantOp, WeightOp, StateOp, WatchOp>(op))
          names.push_back(op.getName().stripDialect().str());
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
