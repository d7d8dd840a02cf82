#pragma once

#include "benday/Dialect/Contract.h"
#include "benday/Support/Array.h"
#include "benday/Support/Error.h"

namespace benday {

/// On a bool result; see --benday-carry.
inline constexpr llvm::StringLiteral kCommitsAttr = "benday.commits";
/// What --benday-plan-stream leaves. On a convolution or a padding: the `axis`, the count of
/// `steps` and the `name` and element `type` of its state. On an elementwise op: that it works on
/// each step.
inline constexpr llvm::StringLiteral kHistoryAttr = "benday.history";
inline constexpr llvm::StringLiteral kTimedAttr = "benday.timed";
/// On an argument of a graph that must be cut into chunks: its axis of time.
inline constexpr llvm::StringLiteral kTimeAttr = "benday.time";
/// On the softmax of an attention in which no step sees a later one: how many earlier steps one
/// sees, or -1 for all.
inline constexpr llvm::StringLiteral kCausalAttr = "benday.causal";

/// The symbol for how many steps such an attention has kept.
inline constexpr const char *kPastSteps = "past";

/// Sets `kCausalAttr`. `evaluate` runs a module that computes the masks.
void markCausalAttention(mlir::func::FuncOp function,
                         llvm::function_ref<Array(mlir::ModuleOp)> evaluate);

/// Refuses to stream a model because of a node, and names it.
[[noreturn]] void refuseStreaming(mlir::Operation *op, const std::string &cause,
                                  Need::Kind need = Need::WholeSequences);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "benday/Edges/Passes.h.inc"

} // namespace benday
