// Which steps of the whole sequence each tensor holds in a call of a stream.
#pragma once

#include "TimeAxes.h"

namespace benday::edges {

/// In call `n`, element `i` of a tensor is step `n * chunk + i - lag` of what one whole run
/// computes there. Elements at a negative step mean nothing.
///
/// Padding of 2 in front gives 2 steps `before` the chunk's own, which come from a history. A
/// window of 3 uses them up: that is causal. A window of 4 needs one more, and its result lags by
/// one.
struct Span {
  int64_t chunk = 0;
  int64_t before = 0;
  /// Padding at the end, which means nothing in the middle of a stream.
  int64_t after = 0;
  int64_t lag = 0;
  /// The latest op that changed the length.
  Operation *cause = nullptr;

  /// The same with only the chunk's count of steps, and as little lag as that allows.
  Span bare() const { return {chunk, 0, 0, std::max<int64_t>(lag - before, 0), cause}; }
};

class Spans {
public:
  /// Refuses a graph that cannot run in chunks. `layers` are the recurrent ones along time.
  Spans(const StreamedGraph &graph, const TimeAxes &time, ArrayRef<ScanOp> layers);

  /// Unset for a value that the steps of no input reach.
  std::optional<Span> of(Value value) const;
  /// What `op` needs of that operand.
  std::optional<Span> wantedBy(Operation *op, unsigned operand) const;
  /// The `Sliding::low` that `op` needs in a stream.
  int64_t frontOf(Operation *op) const { return fronts.lookup(op); }
  /// The greatest number that divides every chunk.
  int64_t hopCount() const;
  int64_t delay() const { return outputLag; }
  /// The first, or null.
  Operation *windowThatLooksAhead() const { return looksAhead; }
  /// Whether the graph for one chunk takes more than histories in place of padding.
  bool needsRebuild() const { return isEdited; }

private:
  void visit(Operation *op);
  void visitLoop(ScanOp loop, const Span &span);
  void alignOutputs();
  /// The span to which all of `values` can be brought, if any of them has one.
  std::optional<Span> commonTo(mlir::ValueRange values, Operation *op) const;
  Span slide(Operation *op, const Sliding &sliding, Span span);
  Span reframe(ReshapeOp op, const Span &span);
  void requireMultiple(Operation *op, int64_t chunk, int64_t stride);
  void want(mlir::OpOperand &use, const Span &span);
  void give(Value value, const Span &span);
  /// Notes that the graph must be rebuilt because `op` does what `cause` says, or refuses that.
  void edit(Operation *op, const char *cause);
  int64_t lengthOf(Value value) const { return time.placeOf(value)->lengthIn(value).fixed(); }

  const StreamedGraph &graph;
  const TimeAxes &time;
  bool canRebuild;
  /// Of the first input with time: its length here, and in a call.
  int64_t inputSteps = 0;
  Size stepsOfCall;
  llvm::DenseMap<Value, Span> spans;
  llvm::DenseMap<std::pair<Operation *, unsigned>, Span> wishes;
  llvm::DenseMap<Operation *, int64_t> fronts;
  /// What is computed from a last step, and what a result is computed from.
  llvm::DenseSet<Value> late, returned;
  bool isEdited = false;
  Operation *looksAhead = nullptr;
  int64_t outputLag = 0;
};

} // namespace benday::edges
