#pragma once

#include "KernelQueue.h"
#include "Placement.h"
#include "Program.h"

#include "benday/Target/Target.h"

namespace benday::planning {

/// Turns work on views into calls of scheduled kernels.
class KernelPlanner {
public:
  KernelPlanner(Program &program, Placement &placement, const VectorUnit &unit, int64_t threads)
      : program(program), placement(placement), unit(unit), queue(program, unit, threads) {}

  /// Finds a tensor. With `inMemory` it first stores one that is only a formula.
  using Lookup = llvm::function_ref<View(Value, bool inMemory)>;

  /// Does nothing if `from` is `to` already.
  void copy(const View &from, const View &to);
  /// Returns where the results are.
  SmallVector<View> compute(KernelOp op, bool isConstant, Lookup lookup);
  /// Applies the updates to `result`, which holds the op's data.
  void scatter(ScatterOp op, const View &result, Lookup lookup);
  /// Comes last.
  void finish() { queue.flush(); }

private:
  Kernel describe(KernelOp op, Lookup lookup) const;
  /// Sends some outputs to scratch memory of the given layout. Returns the copies that must follow.
  std::vector<std::pair<View, View>> divertNarrowResults(Kernel &kernel, IntsRef order);

  Program &program;
  Placement &placement;
  VectorUnit unit;
  KernelQueue queue;
};

} // namespace benday::planning
