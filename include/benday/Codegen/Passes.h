#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace benday {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "benday/Codegen/Passes.h.inc"

/// Lets `context` translate the LLVM dialect. Call it before any pass runs.
void registerTranslation(mlir::MLIRContext &context);

/// The message of each check of a planned module, in the order of their status codes.
std::vector<std::string> checkMessages(mlir::ModuleOp module);

} // namespace benday
