#pragma once

#include "Kernel.h"
#include "Placement.h"
#include "Program.h"

#include "benday/Target/Target.h"

namespace benday {

/// Turns work on views into calls of scheduled kernels.
class KernelPlanner {
public:
  KernelPlanner(Program &program, Placement &placement, const VectorUnit &unit, int64_t threads)
      : program(program), placement(placement), unit(unit), threads(threads) {}

  /// Finds a tensor. With `inMemory` it first stores one that is only a formula.
  using Lookup = llvm::function_ref<View(Value, bool inMemory)>;

  /// Does nothing if `from` is `to` already.
  void copy(const View &from, const View &to);
  /// Returns where the results are.
  SmallVector<View> compute(KernelOp op, bool isConstant, Lookup lookup);
  /// Applies the updates to `result`, which holds the op's data.
  void scatter(ScatterOp op, const View &result, Lookup lookup);

private:
  Kernel describe(KernelOp op, Lookup lookup) const;
  void scheduleAndCall(Kernel kernel);
  void pack(Kernel &kernel, ArrayRef<Access *> terms);
  /// The outermost loop around the current place in which `view` does not change, if any.
  Operation *loopToLeave(const View &view) const;

  Program &program;
  Placement &placement;
  VectorUnit unit;
  int64_t threads;
};

} // namespace benday
