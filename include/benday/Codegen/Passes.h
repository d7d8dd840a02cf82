#pragma once

#include "benday/Support/Signature.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace benday {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "benday/Codegen/Passes.h.inc"

/// Lets `context` translate the LLVM dialect. Call it before any pass runs.
void registerTranslation(mlir::MLIRContext &context);

/// Has the checks of `module` follow the `count` of other programs in their status codes.
void numberChecksFrom(mlir::ModuleOp module, int64_t count);
/// The checks of a module in the LLVM dialect, in the order of their codes.
std::vector<Check> checksOf(mlir::ModuleOp module);

} // namespace benday
