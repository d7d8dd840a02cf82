#pragma once

#include "Kernel.h"
#include "Program.h"

#include "benday/Target/Target.h"

namespace benday::planning {

/// Tiles a kernel, packs its operands, and calls it at the program's current place.
class Scheduler {
public:
  Scheduler(Program &program, const VectorUnit &unit, int64_t threads)
      : program(program), unit(unit), threads(threads) {}

  void call(Kernel kernel);

private:
  void pack(Kernel &kernel, ArrayRef<Access *> terms);
  void copy(const View &from, const View &to);

  Program &program;
  VectorUnit unit;
  int64_t threads;
};

} // namespace benday::planning
