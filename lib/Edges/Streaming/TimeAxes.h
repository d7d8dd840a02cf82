// Where time runs in each tensor of a model that is to be streamed.
#pragma once

#include "benday/Edges/InputAxes.h"
#include "benday/Edges/Passes.h"
#include "benday/Support/Error.h"

namespace benday::edges {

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

/// An imported graph whose state is to be carried.
struct StreamedGraph {
  mlir::Block &block;
  /// Those of the recurrent layers.
  ArrayRef<ScanOp> loops;
  /// For each argument of the block.
  ArrayRef<SmallVector<InputAxis>> inputs;
  /// Whether there is a loss, which sees one chunk at a time and so may mix its steps.
  bool mayMix;
};

/// Follows an axis through the graph, upstream and downstream.
class TimeAxes {
public:
  struct Start {
    Value value;
    int64_t axis;
    /// The op to name if the axis cannot be time.
    Operation *reason;
  };

  /// Refuses an op that mixes the steps, unless it `mayMix`; time then ends at that op.
  TimeAxes(const StreamedGraph &graph, ArrayRef<Start> starts, bool mayMix);

  bool empty() const { return places.empty(); }
  std::optional<int64_t> axisOf(Value value) const;
  /// Whether `value` is a recurrent loop's last state, or the last step of a sequence.
  bool isLastStep(Value value) const { return lastSteps.contains(value); }
  /// Whether some op mixes the steps, or depends on their position.
  bool isMixed() const { return hasMixed; }
  /// Whether a single step went into a reshape, which hides where it goes.
  bool isLost() const { return hasLost; }

private:
  /// An axis may hold others beside time, merged by a reshape. `inner` is the size of those within.
  struct Place {
    int64_t axis;
    Size steps;
    int64_t inner = 1;

    bool operator==(const Place &) const = default;
  };

  /// To the axes of the other inputs that have the same name.
  void spreadByName(mlir::BlockArgument input, int64_t axis);
  void mark(Value value, const Place &place, Operation *reason);
  /// From the operand or result at `index`, operands first, to the op's other tensors.
  void spread(Operation *op, size_t index, const Place &place);
  void spreadThroughReshape(ReshapeOp op, Value from, Value to, const Place &place);
  void mixes(Operation *op, const char *cause = "mixes time steps");

  const StreamedGraph *graph;
  bool mayMix;
  bool hasMixed = false;
  bool hasLost = false;
  llvm::DenseMap<Value, Place> places;
  llvm::DenseSet<Value> lastSteps;
  SmallVector<Value> pending;
};

/// An op that computes with `value`, if any does. Returning it and storing it do not count.
Operation *readerOf(Value value);

} // namespace benday::edges
