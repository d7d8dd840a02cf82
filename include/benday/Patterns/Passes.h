#pragma once

#include "benday/Dialect/Contract.h"
#include "benday/Patterns/PatternSet.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace benday {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "benday/Patterns/Passes.h.inc"

/// Adds the pass of each pattern that is switched on.
void addPatternPasses(mlir::OpPassManager &passes, const PatternSet &patterns);

} // namespace benday
