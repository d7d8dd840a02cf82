// Where time runs in each tensor of a model that is to be streamed.
#pragma once

#include "Attention.h"
#include "Axes.h"

#include "benday/Edges/InputAxes.h"
#include "benday/Edges/Passes.h"
#include "benday/Support/Error.h"

namespace benday::edges {

/// An imported graph whose state is to be carried.
struct StreamedGraph {
  /// Refuses sizes that are not fixed. It gives the loops of `function` their plainest form.
  StreamedGraph(mlir::func::FuncOp function, bool mayMix);

  mlir::Block &block;
  /// Those of the recurrent layers.
  SmallVector<ScanOp> loops;
  /// Those that are marked as causal.
  SmallVector<Attention, 0> attentions;
  /// Paddings that the model spells as concatenations.
  llvm::DenseSet<Operation *> joinedPads;
  /// For each argument of the block.
  InputAxes inputs;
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
  std::optional<Place> placeOf(Value value) const;
  std::optional<int64_t> axisOf(Value value) const;
  /// Whether `value` is a loop's last state, or the last step of a sequence.
  bool isLastStep(Value value) const { return lastSteps.contains(value); }
  /// Whether the steps of `op` are those of time.
  bool runsAlong(Operation *op) const { return along.contains(op); }
  /// The attention along time of which `op` is one of the products, if any.
  const Attention *attentionAt(Operation *op) const;
  /// Whether `op` is a slice that takes a row of a stored table for each step.
  bool looksUp(Operation *op) const { return tables.contains(op); }

  /// Whether some op mixes the steps.
  bool isMixed() const { return hasMixed; }
  /// Whether a single step went into a reshape, which hides where it goes.
  bool isLost() const { return hasLost; }
  /// The first op that needs other steps than its own, the first that depends on the position in
  /// time, and the first that joins steps into frames. Each may be null.
  Operation *remembers = nullptr, *counts = nullptr, *frames = nullptr;

private:
  struct Trace : Place {
    /// How many elements of the axis make a step, as far as reshapes have shown.
    int64_t inner = 1;
  };

  /// To the axes of the other inputs that have the same name.
  void spreadByName(mlir::BlockArgument input, int64_t axis);
  void mark(Value value, const Trace &trace, Operation *reason);
  /// From the operand or result at `index`, operands first, to the op's other tensors.
  void spread(Operation *op, size_t index, Trace trace);
  void spreadThroughReshape(ReshapeOp op, Value from, Value to, const Trace &trace);
  /// Where time is the steps of a loop that is no recurrent layer.
  void spreadAlongLoop(ScanOp loop, const Trace &trace);
  /// Where time lies within each step. Of the body's arguments and of what it yields, one has it.
  void spreadAcrossLoop(ScanOp loop, size_t index, bool isArgument, Trace trace);
  bool spreadThroughAttention(Operation *op, Value value, const Trace &trace);
  void mixes(Operation *op, const char *cause = "mixes time steps");

  const StreamedGraph *graph;
  bool mayMix;
  bool hasMixed = false;
  bool hasLost = false;
  llvm::DenseMap<Value, Trace> places;
  llvm::DenseSet<Value> lastSteps;
  llvm::DenseSet<Operation *> along, tables;
  SmallVector<Value> pending;
};

/// An op that computes with `value`, if any does. Returning it and storing it do not count.
Operation *readerOf(Value value);

} // namespace benday::edges
