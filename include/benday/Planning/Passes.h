#pragma once

#include "benday/Dialect/Contract.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace benday {

namespace planning {
class Program;
} // namespace planning

/// A pass on what --benday-place leaves. It may refuse by throwing.
class NestPass : public mlir::OperationPass<mlir::ModuleOp> {
protected:
  using OperationPass::OperationPass;

  virtual void transform(planning::Program &program) = 0;

private:
  void runOnOperation() final;
};

/// The passes from fused tensors to kernels in linalg.
void addLowerToLinalgPasses(mlir::OpPassManager &passes, bool marksCalls);
/// Makes them the flag --benday-lower-to-linalg.
void registerLowerToLinalgPipeline();

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "benday/Planning/Passes.h.inc"

} // namespace benday
