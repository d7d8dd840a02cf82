#pragma once

#include "llvm/ADT/StringRef.h"

namespace benday {

/// On an LLVM function: its last argument is a part, and each call passes the number of parts
/// there. The entry points turn such a call into one of the `parallel_for` hook.
inline constexpr llvm::StringLiteral kParallelAttr = "benday-parallel";

} // namespace benday
