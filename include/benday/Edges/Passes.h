#pragma once

#include "benday/Dialect/Contract.h"

namespace benday {

/// On a bool result; see --benday-carry.
inline constexpr llvm::StringLiteral kCommitsAttr = "benday.commits";
/// What --benday-plan-stream leaves. On a convolution or a padding: the `axis`, the count of
/// `steps` and the `name` and element `type` of its state. On an elementwise op: that it works on
/// each step.
inline constexpr llvm::StringLiteral kHistoryAttr = "benday.history";
inline constexpr llvm::StringLiteral kTimedAttr = "benday.timed";

/// Refuses to stream a model because of a node, and names it.
[[noreturn]] void refuseStreaming(mlir::Operation *op, const std::string &cause);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "benday/Edges/Passes.h.inc"

} // namespace benday
