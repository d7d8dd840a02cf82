#include "benday/Patterns/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace benday {

void addPatternPasses(mlir::OpPassManager &passes, const PatternSet &patterns) {
  if (patterns.preUniRepl)
    passes.addNestedPass<mlir::func::FuncOp>(createPreUniReplPass());
  if (patterns.slice2SliceSubsample)
    passes.addNestedPass<mlir::func::FuncOp>(createSlice2SliceSubsamplePass());
}

} // namespace benday
