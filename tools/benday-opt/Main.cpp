// Runs any of benday's passes, by name, on MLIR text.

#include "benday/Driver/Pipeline.h"
#include "benday/Planning/PlanOps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  benday::registerPasses();

  mlir::DialectRegistry registry;
  registry.insert<benday::BendayDialect, benday::PlanDialect, mlir::LLVM::LLVMDialect,
                  mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect, mlir::func::FuncDialect,
                  mlir::linalg::LinalgDialect, mlir::math::MathDialect, mlir::memref::MemRefDialect,
                  mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "benday's pass driver", registry));
}
