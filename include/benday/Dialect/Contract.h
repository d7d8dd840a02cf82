// What the passes on tensors may rely on, beyond what each op's own verifier shows.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace benday {

/// Checks that `function` is one block of benday's ops, on tensors of benday's types whose
/// elements can be counted.
mlir::LogicalResult verifyTensorFunction(mlir::func::FuncOp function);

/// Gives each plain `?` of `module` its formula, where its bound is known.
void spellOutSizes(mlir::ModuleOp module);

/// Checks what `verifyTensorFunction` does, and what only a whole program can break: each symbol
/// has a value, a weight has one type, and a state has one declaration and at most one update.
mlir::LogicalResult verifyProgram(mlir::func::FuncOp function);

/// Runs `work`, and reports a refusal or a lack of memory as an error at `place()`. MLIR is built
/// without exceptions, so none may leave a pass. The kind of a refusal's `Need` is the error's
/// metadata.
mlir::LogicalResult reportRefusals(llvm::function_ref<void()> work,
                                   llvm::function_ref<mlir::Location()> place);

/// A pass that sees only what `verifyTensorFunction` accepts, and that may refuse by throwing.
class TensorPass : public mlir::OperationPass<mlir::func::FuncOp> {
protected:
  using OperationPass::OperationPass;

  virtual void transform() = 0;

private:
  void runOnOperation() final;
};

} // namespace benday
