#pragma once

#include "benday/Codegen/Object.h"

namespace llvm {
class Module;
} // namespace llvm

namespace benday {

/// Adds the constants and the functions of the C interface, and makes everything else local.
void addEntryPoints(llvm::Module &module, const ObjectRequest &request);

} // namespace benday
