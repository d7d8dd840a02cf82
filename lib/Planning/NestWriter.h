#pragma once

#include "Placement.h"

namespace benday::planning {

/// Writes work on views as nests, at the program's current place.
class NestWriter {
public:
  explicit NestWriter(Program &program) : program(program), body(program.builder()) {}

  /// Finds a tensor. With `inMemory` it first stores one that is only a formula.
  using Lookup = llvm::function_ref<View(Value, bool inMemory)>;

  /// Casts the elements if their types differ. Does nothing if `from` is `to` already.
  void copy(const View &from, const View &to);
  /// Makes the `words` of `benday.words` from `parts` that do not lie side by side.
  void joinWords(const View &parts, const View &words);
  /// Returns where the results are.
  SmallVector<View> compute(KernelOp op, bool isConstant, Placement &placement, Lookup lookup);
  /// Applies the updates to `result`, which holds the op's data.
  void scatter(ScatterOp op, const View &result, Lookup lookup);

private:
  void begin(const Sizes &parallel, const Sizes &reducing, bool isConstant);
  /// Strides that are left out at the end are 0.
  Value read(const View &view, const Sizes &strides);
  void write(Value value, const View &view);
  template <typename Op, typename... Arguments>
  Op access(const View &view, const Sizes &strides, const Arguments &...arguments);
  template <typename Op, typename... Arguments>
  Op accessTable(const View &table, int64_t axis, IntsRef order, const Arguments &...arguments);
  /// Moves the nest after all that has been built for it meanwhile, and tidies its axes.
  void finish(int64_t lanes = Schedule::kNone);

  Program &program;
  Builder body;
  NestOp nest;
  bool isInPrepare = false;
  size_t axisCount = 0;
};

} // namespace benday::planning
