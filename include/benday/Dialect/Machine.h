// The description of the CPU travels with the module, so that a pass gives alone what it gives in
// the pipeline.
#pragma once

#include "benday/Target/Machine.h"

#include "mlir/IR/BuiltinOps.h"

namespace benday {

/// On a module: the fields of `Machine` that differ from their defaults, in snake case.
inline constexpr llvm::StringLiteral kMachineAttr = "benday.machine";

/// Of the module that `op` is or lies in. Refuses a description that no CPU has.
Machine machineOf(mlir::Operation *op);
void describeMachine(mlir::ModuleOp module, const Machine &machine);
/// Sets one field, as in "tile_cycles=20".
void changeMachine(mlir::ModuleOp module, llvm::StringRef change);
void requireVectorBytes(int64_t bytes);

} // namespace benday
