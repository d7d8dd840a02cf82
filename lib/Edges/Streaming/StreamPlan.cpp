// Decides whether a graph can run in chunks, and which of its windows then need a history.

#include "Histories.h"
#include "Spans.h"
#include "TimeChoice.h"

namespace benday {

using namespace edges;

#define GEN_PASS_DEF_PLANSTREAMPASS
#include "benday/Edges/Passes.h.inc"

/// An op that mixes the steps may have hidden the state. It is then the one to name.
[[noreturn]] static void refuseForLackOfState(const StreamedGraph &graph) {
  auto follow = [&](TimeAxes::Start start) { return TimeAxes(graph, start, graph.mayMix); };
  for (auto [input, axes] : llvm::zip(graph.block.getArguments(), graph.inputs))
    for (const InputAxis &axis : axes)
      if (axis.hint() == InputAxis::Hint::Time && readerOf(input))
        follow({input, axis.axis, readerOf(input)});
  for (Operation &op : graph.block)
    if (mlir::isa<ConvOp, PoolOp>(op))
      for (int64_t axis : axisRange(2, rankOf(op.getOperand(0))))
        if (Sliding::of(&op, axis).reach > 1) {
          follow({op.getOperand(0), axis, &op});
          refuseStreaming(&op, "slides a window that is not causal");
        }
  refuseFor(Need::WholeSequences,
            "there is no recurrent layer or causal convolution whose state could be "
            "carried; name the state with carry={output: input} or --carry");
}

/// A reverse layer takes the chunks last first, and everything else takes them in order.
static void requireDirection(ArrayRef<ScanOp> layers, Operation *op, bool reverse) {
  if (layers.empty() || ScanOp(layers.front()).getReverse() == reverse)
    return;
  if (llvm::count_if(layers, [&](ScanOp layer) { return layer.getLoc() == op->getLoc(); }) > 1)
    refuseFor(Need::WholeSequences, describeNode(op->getLoc()),
              ": it is bidirectional, so each output needs both the earlier and the later chunks; "
              "run the whole sequence in one call");
  refuseStreaming(op, "runs against the direction of " + describeNode(layers.front()->getLoc()));
}

/// A window that looks ahead may well be one along frequency. So where the inputs do not say which
/// axis is time, no other may be fit for it but the first, which is a batch.
static void requireNoRival(const StreamedGraph &graph, const TimeAxes &time, Operation *window) {
  for (auto [input, axes] : llvm::zip(graph.block.getArguments(), graph.inputs)) {
    std::optional<int64_t> own = time.axisOf(input);
    if (!own || axes[*own].hint() >= InputAxis::Hint::Unnamed)
      continue;
    for (const InputAxis &other : llvm::drop_begin(axes))
      if (other.axis != *own && other.size != 1 && !other.isOpen &&
          !TimeAxes(graph, TimeAxes::Start{input, other.axis, window}, /*mayMix=*/true).isMixed())
        refuseFor(Need::WholeSequences, describeNode(window->getLoc()), ": it is not causal along ",
                  axes[*own].describe(), ", so time may be ", other.describe(),
                  "; export the model with the time axis of every input open and named \"steps\"");
  }
}

namespace {

struct PlanStreamPass : impl::PlanStreamPassBase<PlanStreamPass> {
  using Base::Base;

  void transform() override {
    mlir::func::FuncOp function = getOperation();
    StreamedGraph graph(function, mayMix);
    auto [starts, layers] = chooseTime(graph);
    for (ScanOp layer : layers)
      requireDirection(layers, layer, layer.getReverse());
    TimeAxes time(graph, starts, mayMix);
    if (layers.empty() && time.empty())
      refuseForLackOfState(graph);
    // Where a loss has let time end early, it may reach a layer's batch and not its steps.
    for (ScanOp layer : layers)
      if (time.axisOf(layer.getSequences().front()).value_or(0) != 0)
        refuseStreaming(layer, "runs along another axis than time");
    Spans spans(graph, time, layers);
    if (Operation *window = spans.windowThatLooksAhead())
      requireNoRival(graph, time, window);

    mlir::Builder builder(function);
    for (Operation &op : graph.block) {
      if (!llvm::is_contained(layers, &op))
        op.removeAttr(kRecurrentAttr);
      if (isElementwise(&op) && !mayMix && time.placeOf(op.getResult(0)))
        op.setAttr(kTimedAttr, builder.getUnitAttr());
      if (int64_t steps = spans.frontOf(&op); steps > 0 && !spans.needsRebuild()) {
        requireDirection(layers, &op, /*reverse=*/false);
        planHistory(&op, *time.axisOf(op.getOperand(0)), steps);
      }
    }
    if (spans.delay() > 0)
      function->setAttr(kDelayAttr, builder.getI64IntegerAttr(spans.delay()));
    for (mlir::BlockArgument input : function.getArguments())
      if (std::optional<int64_t> axis = time.axisOf(input); axis && spans.needsRebuild())
        function.setArgAttr(input.getArgNumber(), kTimeAttr, builder.getI64IntegerAttr(*axis));
  }
};

} // namespace
} // namespace benday
