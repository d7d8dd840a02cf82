// What the inputs of a model say about where time is.
#pragma once

#include "benday/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace benday {

struct InputAxis {
  /// From the least to the most likely to be time.
  enum class Hint : std::uint8_t {
    /// Its name says so, as "batch" or "freq" does.
    NotTime,
    Fixed,
    /// Open, without a name or with one that an exporter made up.
    Unnamed,
    Named,
    /// Its name says so, as "steps" or "T" does.
    Time,
  };

  std::string input;
  int64_t axis = 0;
  /// What the file and the user call it; either may be empty.
  std::string name;
  std::string givenName;
  bool isOpen = false;
  /// In a call. The graph that is analysed may have been imported for another.
  Size size;

  Hint hint() const;
  /// Axes of one name have one size.
  bool isNamedLike(const InputAxis &other) const;
  /// As `the axis "steps" of "x"`.
  std::string describe() const;
};

/// For each argument of a function, its axes.
using InputAxes = SmallVector<SmallVector<InputAxis>>;

/// They are kept as the `benday.axes` of each argument. Without that, its axes count as fixed.
void describeAxes(mlir::func::FuncOp function, const InputAxes &inputs);
InputAxes axesOf(mlir::func::FuncOp function);
void forgetAxes(mlir::func::FuncOp function);

} // namespace benday
