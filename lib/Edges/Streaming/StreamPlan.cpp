// Decides whether a graph can run in chunks, and which of its windows then need a history.

#include "TimeChoice.h"

#include "benday/Dialect/Tensor.h"

namespace benday {

using namespace edges;

#define GEN_PASS_DEF_PLANSTREAMPASS
#include "benday/Edges/Passes.h.inc"

/// The type of float that the input of `op` came to its node in, which may have widened it since.
static mlir::Type typeInModel(Operation *op) {
  Value given = op->getOperand(0);
  for (Operation *source = op;
       source && source->getLoc() == op->getLoc() && source->getNumOperands() > 0;
       source = given.getDefiningOp())
    given = source->getOperand(0);
  bool areFloats = mlir::isa<mlir::FloatType>(elementTypeOf(given)) &&
                   mlir::isa<mlir::FloatType>(elementTypeOf(op->getOperand(0)));
  return elementTypeOf(areFloats ? given : op->getOperand(0));
}

namespace {

/// Walks the graph in order, and keeps count of the steps that are not the chunk's own.
class StreamPlanner {
public:
  explicit StreamPlanner(const StreamedGraph &graph)
      : graph(graph), time(graph, chooseTime(graph), graph.mayMix) {}

  void run() {
    if (graph.loops.empty() && time.empty())
      refuseForLackOfState();
    for (ScanOp loop : graph.loops)
      requireDirection(loop, loop.getReverse());
    requireLoopsAlongTime();
    for (Operation &op : graph.block)
      visit(&op);
    for (Value output : graph.block.getTerminator()->getOperands())
      requireBare(output);
  }

private:
  /// Steps before the chunk's own, which come from the history, and after them, which are padding.
  struct Margins {
    int64_t before = 0;
    int64_t after = 0;
    Operation *cause = nullptr;
  };

  [[noreturn]] void refuseForLackOfState() {
    for (Operation &op : graph.block)
      if (mlir::isa<ConvOp, PoolOp>(op))
        for (int64_t axis : axisRange(2, std::ssize(shapeOf(op.getOperand(0)))))
          if (Sliding::of(&op, axis).reach > 1)
            refuseStreaming(&op, "slides a window that is not causal");
    refuseFor(Need::WholeSequences,
              "there is no recurrent layer or causal convolution whose state could be "
              "carried; name the state with carry={output: input} or --carry");
  }

  /// Where a loss has let time end early, it may reach a layer's batch and not its steps.
  void requireLoopsAlongTime() const {
    for (ScanOp loop : graph.loops)
      if (time.axisOf(loop.getSequences().front()).value_or(0) != 0)
        refuseStreaming(loop, "runs along another axis than time");
  }

  /// A reverse layer takes the chunks last first, and everything else takes them in order.
  void requireDirection(Operation *op, bool reverse) const {
    ScanOp first = graph.loops.empty() ? ScanOp() : graph.loops.front();
    if (first && first.getReverse() != reverse)
      refuseStreaming(op, "runs against the direction of " + describeNode(first.getLoc()));
  }

  void requireBare(Value value) const {
    if (Margins margins = marginsOf.lookup(value); margins.before != 0 || margins.after != 0)
      refuseStreaming(margins.cause, "adds time steps");
  }

  void visit(Operation *op) {
    auto isTimed = [&](Value value) { return time.axisOf(value).has_value(); };
    if (llvm::any_of(op->getOperands(),
                     [&](Value value) { return time.isLastStep(value) || late.contains(value); })) {
      if (llvm::any_of(op->getResults(), isTimed) && !graph.mayMix)
        refuseStreaming(op, "gives every step a value from the last one");
      late.insert_range(op->getResults());
    }

    SmallVector<Value> timed = llvm::filter_to_vector(op->getOperands(), isTimed);
    if (timed.empty() || op->getNumResults() == 0)
      return;
    if (isElementwise(op) && !graph.mayMix)
      op->setAttr(kTimedAttr, mlir::UnitAttr::get(op->getContext()));
    Margins margins = marginsOf.lookup(timed.front());
    if (time.isLastStep(op->getResult(0)) && mlir::isa<SliceOp>(op) && margins.after == 0)
      return;
    // A check may look at the margins too, and in a loss they may be meant.
    if (!isTimed(op->getResults().back()) && mlir::isa<ReduceOp>(op))
      return;
    auto differs = [&](Value value) { return marginsOf.lookup(value).before != margins.before; };
    if (!isTimed(op->getResult(0)) || llvm::any_of(timed, differs))
      return static_cast<void>(llvm::for_each(timed, [&](Value value) { requireBare(value); }));
    if (timed.front() == op->getOperand(0))
      margins = slide(op, *time.axisOf(timed.front()), margins);
    marginsOf[op->getResult(0)] = margins;
  }

  /// The margins of `op`'s result. A Pad of 2 in front gives a margin of 2 before the chunk, which
  /// a window of 3 then uses up: that is causal. A window of 4 would leave -1, and so look ahead.
  Margins slide(Operation *op, int64_t axis, Margins margins) {
    Sliding sliding = Sliding::of(op, axis);
    if (sliding == Sliding())
      return margins;
    if (sliding.low > 0)
      requireBare(op->getOperand(0));
    Size chunk = shapeOf(op->getOperand(0))[axis] - margins.before - margins.after;
    // To crop the end of a padded chunk is to delay it.
    int64_t after = margins.after + (sliding.stride == 1 ? sliding.high : 0);
    int64_t before = margins.before + sliding.low + std::min<int64_t>(after, 0) - sliding.reach + 1;
    if (before < 0 && (before <= -sliding.stride || margins.before + sliding.low < 0))
      refuseStreaming(op, sliding.reach > 1 ? "slides a window that is not causal"
                                            : "drops time steps");
    if (sliding.stride > 1) {
      if (int64_t given = stepsInCall(chunk.fixed()); given % sliding.stride != 0)
        refuse(describeNode(op->getLoc()), ": it moves by ", sliding.stride,
               " steps at a time, but gets ", given, "; give chunks that are a multiple of that");
      if (before > 0 || shapeOf(op->getResult(0))[axis] != floorDiv(chunk, sliding.stride))
        refuseStreaming(op, "adds time steps");
      before = after = 0;
    }
    if (sliding.low > 0)
      keepHistory(op, axis, sliding.low);
    return {before, std::max<int64_t>(after, 0), op};
  }

  void keepHistory(Operation *op, int64_t axis, int64_t steps) {
    requireDirection(op, /*reverse=*/false);
    mlir::Builder builder(op);
    op->setAttr(kHistoryAttr,
                builder.getDictionaryAttr(
                    {{"axis", builder.getI64IntegerAttr(axis)},
                     {"steps", builder.getI64IntegerAttr(steps)},
                     {"name", builder.getStringAttr(nodeNameOf(op->getLoc()) + "/history")},
                     {"type", mlir::TypeAttr::get(typeInModel(op))}}));
  }

  /// How many steps a call has where this graph has `steps`.
  int64_t stepsInCall(int64_t steps) const {
    for (auto [argument, axes] : llvm::zip(graph.block.getArguments(), graph.inputs))
      if (std::optional<int64_t> axis = time.axisOf(argument))
        if (Size here = shapeOf(argument)[*axis]; here != axes[*axis].size)
          return steps * axes[*axis].size.fixed() / here.fixed();
    return steps;
  }

  const StreamedGraph &graph;
  TimeAxes time;
  llvm::DenseMap<Value, Margins> marginsOf;
  /// What is computed from a last step.
  llvm::DenseSet<Value> late;
};

struct PlanStreamPass : impl::PlanStreamPassBase<PlanStreamPass> {
  using Base::Base;

  void transform() override {
    mlir::func::FuncOp function = getOperation();
    sizesUsedBy(function).fixed("finding the axis of time");
    for (Operation &op : function.getOps())
      sizesUsedBy(&op).fixed("finding the axis of time");
    auto loops = llvm::filter_to_vector(function.getOps<ScanOp>(),
                                        [](ScanOp loop) { return loop->hasAttr(kRecurrentAttr); });
    for (ScanOp loop : loops) {
      auto outputs = loop.getResults().drop_front(loop.getStates().size());
      if (outputs.empty() || loop.getSequences().empty() ||
          llvm::any_of(llvm::concat<Value>(loop.getSequences(), outputs),
                       [](Value each) { return rankOf(each) < 2; }))
        refuse("a recurrent scan should take and give sequences of [steps, batch, ...]");
    }
    InputAxes inputs = axesOf(function);
    StreamPlanner({function.front(), loops, inputs, mayMix}).run();
  }
};

} // namespace
} // namespace benday
