// The register that says how a thread's floating-point instructions round, trap and flush.
#pragma once

#include "FunctionWriter.h"

namespace benday::object {

llvm::Value *readFloatMode(FunctionWriter &writer);
void writeFloatMode(FunctionWriter &writer, llvm::Value *mode);

/// Switches to the mode in which kernels run, and returns the one to switch back to.
///
/// It rounds to the nearest, on which the formula of exp relies. It traps nothing, since idle lanes
/// may divide zeros. It flushes denormals to zero: a decaying state would otherwise end up
/// denormal, and make silence many times slower than signal. RISC-V and WebAssembly cannot flush.
llvm::Value *enterFloatMode(FunctionWriter &writer);

} // namespace benday::object
