#pragma once

#include "llvm/IR/PassManager.h"

namespace benday::object {

/// A WebAssembly load or store takes a constant offset, but only one that is positive and is known
/// not to wrap. LLVM's strength reduction forgets that, and leaves an addition before each access.
/// So this gives the nearby accesses of a block one base, which that pass cannot see through.
///
/// Before: load p[i + 8], load p[i], load p[i + 4]
/// After:  base = freeze &p[i]; load base[8], load base[0], load base[4]
struct ShareAddresses : llvm::PassInfoMixin<ShareAddresses> {
  llvm::PreservedAnalyses run(llvm::Function &function, llvm::FunctionAnalysisManager &analyses);
};

} // namespace benday::object
