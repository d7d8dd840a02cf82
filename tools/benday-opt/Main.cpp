// Runs any of benday's passes, by name, on MLIR text.

#include "benday/Autodiff/Passes.h"
#include "benday/Codegen/Passes.h"
#include "benday/Dialect/Ops.h"
#include "benday/Fusion/Passes.h"
#include "benday/Patterns/Passes.h"
#include "benday/Planning/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  benday::registerPatternsPasses();
  benday::registerAutodiffPasses();
  benday::registerFusionPasses();
  benday::registerPlanningPasses();
  benday::registerCodegenPasses();

  mlir::DialectRegistry registry;
  registry
      .insert<benday::BendayDialect, mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect,
              mlir::func::FuncDialect, mlir::linalg::LinalgDialect, mlir::math::MathDialect,
              mlir::memref::MemRefDialect, mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "benday's pass driver", registry));
}
