#pragma once

#include "Bands.h"
#include "Scheduler.h"

namespace benday::planning {

/// Holds back the kernels of `@run` that are in no loop or branch. Which of them to cut into bands
/// depends on every reader of their results, so it is known only at the end.
class KernelQueue {
public:
  KernelQueue(Program &program, const VectorUnit &unit, int64_t threads)
      : program(program), scheduler(program, unit, threads), unit(unit), threads(threads) {}

  /// Calls `kernel` at the current place, now or in `flush`.
  void add(Kernel kernel);
  void flush();

private:
  /// The end of the kernels from `first` on that have nothing with an effect between them.
  size_t endOfRun(size_t first) const;
  void call(size_t first, size_t end);
  void narrowToBand(size_t first, const Banding &banding, Value band);

  Program &program;
  Scheduler scheduler;
  VectorUnit unit;
  int64_t threads;
  std::vector<Kernel> kernels;
  /// For each kernel, an op that keeps its place.
  std::vector<Operation *> places;
  /// For each buffer, the first and the last kernel that uses it.
  llvm::DenseMap<Value, std::pair<size_t, size_t>> users;
};

} // namespace benday::planning
