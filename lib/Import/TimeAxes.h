// Where time runs in each tensor of a model that is to be streamed.
#pragma once

#include "benday/Dialect/Ops.h"

namespace benday {

/// What an op does along one axis: it pads or crops both ends, then slides a window.
struct Sliding {
  int64_t low = 0;
  int64_t high = 0;
  int64_t reach = 1;
  int64_t stride = 1;

  /// Of `axis` of the op's first operand.
  static Sliding of(Operation *op, int64_t axis);
  bool operator==(const Sliding &) const = default;
};

/// Follows the time axis, upstream and downstream, from the recurrent loops and causal paddings.
class TimeAxes {
public:
  /// Refuses an op that mixes the steps, unless it `mayMix`; time then ends at that op.
  TimeAxes(mlir::Block &block, ArrayRef<ScanOp> loops, bool mayMix);

  bool empty() const { return places.empty(); }
  std::optional<int64_t> axisOf(Value value) const;
  /// Whether `value` is a recurrent loop's last state, or the last step of a sequence.
  bool isLastStep(Value value) const { return lastSteps.contains(value); }

private:
  /// An axis may hold others beside time, merged by a reshape. `inner` is the size of those within.
  struct Place {
    int64_t axis;
    int64_t steps;
    int64_t inner = 1;

    bool operator==(const Place &) const = default;
  };

  void seed(mlir::Block &block);
  void mark(Value value, Place place, Operation *reason);
  /// From the operand or result at `index`, operands first, to the op's other tensors.
  void spread(Operation *op, size_t index, Place place);
  void spreadThroughReshape(ReshapeOp op, Value from, Value to, Place place);
  void mixes(Operation *op) const;

  ArrayRef<ScanOp> loops;
  bool mayMix;
  llvm::DenseMap<Value, Place> places;
  llvm::DenseSet<Value> lastSteps;
  SmallVector<Value> pending;
};

/// Refuses to stream a model because of `op`, and names its node.
[[noreturn]] void refuseStreaming(Operation *op, const std::string &cause);

} // namespace benday
