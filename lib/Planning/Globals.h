// The attributes that say what a memref.global stands for, and where it has been put.
// A global with none of them, and no value, is computed by `@prepare`.
#pragma once

#include "benday/Dialect/Ops.h"

namespace benday::planning {

/// The name of a weight, whose data the driver supplies.
inline constexpr llvm::StringLiteral kWeightAttr = "benday.weight";

/// The name of a state, its tensor type, the global that it starts from, and its role.
inline constexpr llvm::StringLiteral kStateAttr = "benday.state";
inline constexpr llvm::StringLiteral kTypeAttr = "benday.type";
inline constexpr llvm::StringLiteral kInitialAttr = "benday.initial";
inline constexpr llvm::StringLiteral kRoleAttr = "benday.role";
/// On a state that grows: its `StateSlot::growingAxis`.
inline constexpr llvm::StringLiteral kGrowsAttr = "benday.grows";

/// On the memory of a ring: the state that it stands for, and a stride for each axis of that. Its
/// first line holds an int64, the step at which the history starts.
inline constexpr llvm::StringLiteral kRingOfAttr = "benday.ring_of";
inline constexpr llvm::StringLiteral kStridesAttr = "benday.strides";
/// On the same: the axis of time.
inline constexpr llvm::StringLiteral kAxisAttr = "benday.axis";

/// On the `scf.if` whose branches are two versions of the whole program.
inline constexpr llvm::StringLiteral kVersionsAttr = "benday.versions";

inline Role roleOf(Operation *global) {
  auto name = global->getAttrOfType<mlir::StringAttr>(kRoleAttr);
  return symbolizeRole(name ? name.strref() : "").value_or(Role::Kept);
}

/// On a state in which a call leaves the value of a size: that size. On the product of an
/// index and a stride that only a call tells: that stride.
inline constexpr llvm::StringLiteral kSizeAttr = "benday.size";
/// On a memref.alloc whose length only a call tells: the formula of its bytes.
inline constexpr llvm::StringLiteral kBytesAttr = "benday.bytes";
/// On a loop that defines a symbol: the symbol, and the most that it is.
inline constexpr llvm::StringLiteral kDefinesAttr = "benday.defines";
/// On the loop of a scan that is not ragged: how many steps it has.
inline constexpr llvm::StringLiteral kStepsAttr = "benday.steps";
/// On a loop or a branch whose bounds do not tell: how often a call usually runs its body.
inline constexpr llvm::StringLiteral kTimesAttr = "benday.times";
/// On `@run`: a pair for each of `MemoryPlan::peak`.
inline constexpr llvm::StringLiteral kPeakAttr = "benday.peak";
/// On the module: a list of sizes for each of its `Shelves`.
inline constexpr llvm::StringLiteral kShelvesAttr = "benday.shelves";

/// On a module that shares another's context: the offset of each state by its name, and where they
/// end.
inline constexpr llvm::StringLiteral kSharedStatesAttr = "benday.shared_states";
inline constexpr llvm::StringLiteral kSharedBytesAttr = "benday.shared_bytes";

/// In bytes: within the context for a state, and within the constants for any other global.
inline constexpr llvm::StringLiteral kOffsetAttr = "benday.offset";

} // namespace benday::planning
