// The attributes that say what a memref.global stands for, and where it has been put.
// A global with none of them, and no value, is computed by `@prepare`.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace benday::planning {

/// The name of a weight, whose data the driver supplies.
inline constexpr llvm::StringLiteral kWeightAttr = "benday.weight";

/// The name of a state, its tensor type, the global that it starts from, and whether it is carried.
inline constexpr llvm::StringLiteral kStateAttr = "benday.state";
inline constexpr llvm::StringLiteral kTypeAttr = "benday.type";
inline constexpr llvm::StringLiteral kInitialAttr = "benday.initial";
inline constexpr llvm::StringLiteral kCarriedAttr = "benday.carried";

/// In bytes: within the context for a state, and within the constants for any other global.
inline constexpr llvm::StringLiteral kOffsetAttr = "benday.offset";

} // namespace benday::planning
