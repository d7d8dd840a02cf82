#include "benday/Planning/Passes.h"
#include "benday/Planning/Plan.h"

namespace benday {

#define GEN_PASS_DEF_SPLITOFFPREPAREPASS
#include "benday/Planning/Passes.h.inc"

namespace {

struct SplitOffPreparePass : impl::SplitOffPreparePassBase<SplitOffPreparePass> {
  void runOnOperation() override {
    mlir::ModuleOp module = getOperation();
    mlir::SymbolTable symbols(module);
    auto prepare = symbols.lookup<mlir::func::FuncOp>(kPrepareFunction);
    auto run = symbols.lookup<mlir::func::FuncOp>(kRunFunction);
    if (!prepare || !run || prepare.getNumArguments() != 1 || run.getNumArguments() < 2) {
      module.emitError("has no planned @run and @prepare; run --benday-plan-memory first");
      return signalPassFailure();
    }
    auto own = mlir::OpBuilder(prepare).create<mlir::ModuleOp>(module.getLoc(), kPrepareFunction);
    auto move = [&](Operation *op) { op->moveBefore(own.getBody(), own.getBody()->end()); };
    prepare.walk([&](mlir::func::CallOp call) { move(symbols.lookup(call.getCallee())); });
    move(prepare);
    prepare.setName(kRunFunction);
    for (auto [index, type] : llvm::enumerate(run.getArgumentTypes().take_front(2)))
      (void)prepare.insertArgument(index, type, {}, prepare.getLoc());
  }
};

} // namespace
} // namespace benday
