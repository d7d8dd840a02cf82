#pragma once

#include "benday/Dialect/Contract.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace benday {

/// What --benday-add-single-step adds.
inline constexpr llvm::StringLiteral kSingleStepFunction = "single_step";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "benday/Fusion/Passes.h.inc"

} // namespace benday
