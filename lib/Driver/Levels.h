// One object with code for several CPUs, each of which is a level.
#pragma once

#include "benday/Driver/Programs.h"
#include "benday/Object/Object.h"

namespace benday::driver {

/// The programs of an object for one CPU, in the LLVM dialect.
struct LoweredPrograms {
  Target target;
  /// It has no bytes yet, but for the text of a stage before LLVM.
  CompiledObject object;
  SmallVector<MemoryPlan, 2> plans;
  SmallVector<ObjectProgram, 2> programs;
  mlir::OwningOpRef<mlir::ModuleOp> prepare;
  std::optional<Preparation> preparation;

  /// It points into this.
  ObjectRequest request(std::optional<Stage> stage) const;
};

/// `lowerPrograms` for one CPU, up to the generation of code.
LoweredPrograms lowerToLlvm(ArrayRef<ProgramGraph> programs, const CompileOptions &options,
                            std::optional<Stage> stage, const Origin &origin);

/// `lowerPrograms` for several. The signature is good for a header, and not for the runtime.
CompiledObject lowerForLevels(ArrayRef<Target> targets, ArrayRef<ProgramGraph> programs,
                              const CompileOptions &options, std::optional<Stage> stage,
                              const Origin &origin);

} // namespace benday::driver
