#include "Spans.h"

#include <numeric>

namespace benday::edges {

constexpr const char *kAdds = "adds time steps", *kDrops = "drops time steps",
                     *kLooksAhead = "slides a window that is not causal";

Spans::Spans(const StreamedGraph &graph, const TimeAxes &time, ArrayRef<ScanOp> layers)
    : graph(graph), time(time),
      canRebuild(!graph.mayMix && !time.isLost() && llvm::none_of(layers, [](ScanOp loop) {
        return loop.getReverse() || loop.getLengths();
      })) {
  for (auto [input, axes] : llvm::zip(graph.block.getArguments(), graph.inputs))
    if (std::optional<Place> place = time.placeOf(input)) {
      spans[input] = {lengthOf(input)};
      canRebuild &= place->outer == 1;
      if (inputSteps == 0) {
        inputSteps = shapeOf(input)[place->axis].fixed();
        stepsOfCall = axes[place->axis].size;
      }
    }
  canRebuild &= inputSteps > 0;
  // What a file with a fixed length does by position may well be meant for each chunk anew.
  if (time.counts && stepsOfCall == inputSteps)
    refuseStreaming(time.counts, "depends on the position in time");
  if (time.counts)
    edit(time.counts, "depends on the position in time");
  if (time.frames)
    edit(time.frames, "mixes time steps");
  for (Operation &op : llvm::reverse(graph.block))
    if (op.hasTrait<mlir::OpTrait::IsTerminator>() ||
        llvm::any_of(op.getResults(), [&](Value each) { return returned.contains(each); }))
      op.walk([&](Operation *inner) { returned.insert_range(inner->getOperands()); });
  for (Operation &op : graph.block)
    visit(&op);
  alignOutputs();
}

std::optional<Span> Spans::of(Value value) const {
  auto found = spans.find(value);
  return found == spans.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Span> Spans::wantedBy(Operation *op, unsigned operand) const {
  auto found = wishes.find({op, operand});
  return found == wishes.end() ? std::nullopt : std::optional(found->second);
}

int64_t Spans::hopCount() const {
  int64_t count = 0;
  for (const Span &span :
       llvm::concat<const Span>(llvm::make_second_range(spans), llvm::make_second_range(wishes)))
    count = std::gcd(count, span.chunk);
  return count;
}

void Spans::edit(Operation *op, const char *cause) {
  if (!canRebuild)
    refuseStreaming(op, cause);
  isEdited = true;
}

void Spans::want(mlir::OpOperand &use, const Span &span) {
  wishes[{use.getOwner(), use.getOperandNumber()}] = span;
  std::optional<Span> own = of(use.get());
  if (!own || (own->before == span.before && own->lag == span.lag))
    return;
  if (use.getOwner()->getBlock() != &graph.block)
    refuseStreaming(use.getOwner(), "mixes time steps");
  edit(own->cause ? own->cause : use.getOwner(), kAdds);
}

void Spans::give(Value value, const Span &span) {
  spans[value] = span;
  int64_t length = lengthOf(value);
  if (length == span.before + span.chunk + span.after)
    return;
  edit(span.cause, length < span.chunk ? kDrops : kAdds);
  // Too little is left to tell what happens to it. A longer trial may show.
  if (length <= 1)
    refuseStreaming(span.cause, kDrops, Need::FixedSizes);
}

std::optional<Span> Spans::commonTo(mlir::ValueRange values, Operation *op) const {
  std::optional<Span> common;
  for (Value value : values)
    if (std::optional<Span> span = of(value)) {
      common = common.value_or(*span);
      if (span->chunk != common->chunk)
        refuseStreaming(op, "mixes time steps");
      common = {span->chunk, std::min(span->before, common->before),
                std::min(span->after, common->after), std::max(span->lag, common->lag),
                common->cause ? common->cause : span->cause};
    }
  return common;
}

void Spans::visit(Operation *op) {
  auto isTimed = [&](Value value) { return time.placeOf(value).has_value(); };
  if (llvm::any_of(op->getOperands(),
                   [&](Value value) { return time.isLastStep(value) || late.contains(value); })) {
    if (llvm::any_of(op->getResults(), isTimed) && !graph.mayMix)
      refuseStreaming(op, "gives every step a value from the last one");
    late.insert_range(op->getResults());
  }
  if (const Attention *attention = time.attentionAt(op)) {
    if (op == attention->scores)
      return;
    std::array uses{&attention->scores->getOpOperand(0), &attention->scores->getOpOperand(1),
                    &op->getOpOperand(1)};
    Span span = commonTo({uses[0]->get(), uses[1]->get(), uses[2]->get()}, op)
                    .value_or(Span{lengthOf(op->getResult(0))})
                    .bare();
    for (mlir::OpOperand *use : uses)
      want(*use, span);
    return give(op->getResult(0), span);
  }

  // A loop may read a sequence from within.
  SmallVector<Value> read;
  op->walk([&](Operation *inner) {
    llvm::append_range(read, llvm::make_filter_range(inner->getOperands(), isTimed));
  });
  // A pool counts its elements on ones that are padded.
  if (read.empty() && mlir::isa<PadOp>(op) && isTimed(op->getResult(0))) {
    int64_t axis = *time.axisOf(op->getResult(0));
    if (Sliding sliding = Sliding::of(op, axis); sliding != Sliding()) {
      edit(op, "depends on the position in time");
      give(op->getResult(0), slide(op, sliding, {shapeOf(op->getOperand(0))[axis].fixed()}));
    }
  }
  if (read.empty() || op->getNumResults() == 0 || time.looksUp(op))
    return;
  bool goesOn = llvm::any_of(op->getResults(), isTimed);
  Sliding sliding = goesOn && isTimed(op->getOperand(0))
                        ? Sliding::of(op, *time.axisOf(op->getOperand(0)))
                        : Sliding();
  std::optional<Span> span = commonTo(read, op);
  if (!span && goesOn && sliding == Sliding() && !mlir::isa<ScanOp>(op))
    return;
  span = span.value_or(Span{.chunk = lengthOf(read.front()), .cause = op});

  if (sliding != Sliding())
    return give(op->getResult(0), slide(op, sliding, *span));
  if (auto reshape = mlir::dyn_cast<ReshapeOp>(op); reshape && goesOn)
    return give(reshape, reframe(reshape, *span));
  if (llvm::any_of(op->getResults(),
                   [&](Value each) { return time.isLastStep(each) && returned.contains(each); }) &&
      lengthOf(read.front()) != span->before + span->chunk - span->lag)
    refuseStreaming(span->cause, lengthOf(read.front()) < span->chunk ? kDrops
                                 : span->lag > 0                      ? kLooksAhead
                                                                      : kAdds);
  // A check may look at the margins too, and in a loss they may be meant.
  bool takesMargins = goesOn ? !time.runsAlong(op) : mlir::isa<ReduceOp, SliceOp>(op);
  if (!takesMargins && (span->before > 0 || span->after > 0)) {
    edit(span->cause, kAdds);
    span = span->bare();
  }

  for (mlir::OpOperand &use : op->getOpOperands())
    want(use, *span);
  if (auto loop = mlir::dyn_cast<ScanOp>(op))
    visitLoop(loop, *span);
  for (Value result : llvm::make_filter_range(op->getResults(), isTimed))
    give(result, *span);
}

void Spans::visitLoop(ScanOp loop, const Span &span) {
  mlir::Block *body = loop.getBody();
  if (time.runsAlong(loop)) {
    auto holdsTime = [&](Operation *op) {
      bool isTimed =
          llvm::any_of(op->getOperands(), [&](Value each) { return time.placeOf(each); });
      return isTimed ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
    };
    if (!graph.mayMix && body->walk(holdsTime).wasInterrupted())
      refuseStreaming(loop, "mixes time steps");
    if (!loop->hasAttr(kRecurrentAttr))
      edit(loop, "mixes time steps");
    return;
  }
  if (loop.getLengths())
    canRebuild = false;
  if (!canRebuild && isEdited)
    refuseStreaming(loop, "has lengths for rows that are steps of time");
  for (Value argument : body->getArguments())
    if (time.placeOf(argument))
      spans[argument] = span;
  for (Operation &op : body->without_terminator()) {
    visit(&op);
    if (fronts.contains(&op))
      refuseStreaming(&op, "reads other steps from within a loop");
  }
  for (mlir::OpOperand &use : body->getTerminator()->getOpOperands())
    want(use, span);
}

void Spans::requireMultiple(Operation *op, int64_t chunk, int64_t stride) {
  auto require = [&](int64_t given, Need::Kind need) {
    if (given % stride != 0)
      refuseFor(need, describeNode(op->getLoc()), ": it moves by ", stride,
                " steps at a time, but gets ", given, "; give chunks that are a multiple of that");
  };
  if (stride == 1)
    return;
  if (!stepsOfCall.isFixed() && canRebuild)
    edit(op, "");
  else if (inputSteps > 0)
    require(chunk * stepsOfCall.fixed() / inputSteps, Need::Nothing);
  require(chunk, stepsOfCall == inputSteps ? Need::Nothing : Need::FixedSizes);
}

Span Spans::slide(Operation *op, const Sliding &sliding, Span span) {
  auto [low, high, reach, stride] = sliding;
  if (graph.joinedPads.contains(op))
    edit(op, "mixes time steps");
  if (low > 0 && (span.before > 0 || span.after > 0)) {
    edit(span.cause, kAdds);
    span = span.bare();
  }
  int64_t least = reach - stride, before = span.before + low;
  int64_t after = stride == 1 ? span.after + high : 0;
  // To crop the end of a padded chunk is to delay it.
  if (after < 0)
    before -= std::clamp<int64_t>(before - least, 0, -std::exchange(after, 0));
  int64_t missing = std::max<int64_t>(least - before, 0);
  missing += llvm::mod(-(span.lag + missing), stride);
  if (missing > 0) {
    edit(op, reach > 1 ? kLooksAhead : kDrops);
    if (reach > 1 && !looksAhead)
      looksAhead = op;
    after = 0;
  }
  requireMultiple(op, span.chunk, stride);
  fronts[op] = low + missing;
  int64_t earlier = low > 0 ? 0 : std::max<int64_t>(low + missing, 0);
  want(op->getOpOperand(0), {span.chunk, span.before + earlier, span.after, span.lag + earlier});
  Span result{span.chunk / stride, (before + missing - least) / stride, after,
              (span.lag + missing) / stride, op};
  // The importer's formulas for such lengths would hide them from --benday-reuse-steps.
  if (reach > 1 && result.before > 0 && !stepsOfCall.isFixed() && canRebuild)
    edit(op, "");
  return result;
}

Span Spans::reframe(ReshapeOp op, const Span &span) {
  int64_t from = lengthOf(op.getInput()), to = lengthOf(op);
  int64_t common = std::gcd(from, to), frame = from / common, parts = to / common;
  // Only frames that the graph makes anew can fail to fit.
  if (time.frames)
    requireMultiple(op, span.chunk, frame);
  int64_t missing = llvm::mod(-span.lag, frame), before = (span.before + missing) / frame;
  want(op->getOpOperand(0), {span.chunk, before * frame, span.after, span.lag + missing});
  return {span.chunk / frame * parts, before * parts, span.after / frame * parts,
          (span.lag + missing) / frame * parts, span.cause ? span.cause : op};
}

/// All outputs lag by the same time, which is a whole number of steps in each.
void Spans::alignOutputs() {
  SmallVector<std::pair<mlir::OpOperand *, Span>> outputs;
  int64_t ticks = 0, lateTicks = 0;
  for (mlir::OpOperand &use : graph.block.getTerminator()->getOpOperands()) {
    if (!time.placeOf(use.get()))
      continue;
    int64_t length = lengthOf(use.get());
    Span span = of(use.get()).value_or(Span{length});
    if (time.frames && time.placeOf(use.get())->outer > 1)
      refuseStreaming(time.frames, "mixes time steps");
    if (length > span.chunk)
      refuseStreaming(span.cause, kAdds);
    // What is cropped and never made up for is meant, as the first half of a clip would be.
    bool isMeant =
        2 * (length + span.lag) <= span.chunk + 1 || (stepsOfCall == inputSteps && !looksAhead);
    if (length < span.chunk && isMeant)
      refuseStreaming(span.cause, kDrops);
    outputs.emplace_back(&use, span.bare());
    ticks = std::gcd(ticks, span.chunk);
  }
  for (const Span &span : llvm::make_second_range(outputs))
    if (span.lag > 0)
      lateTicks = std::max(lateTicks, llvm::divideCeilSigned(span.lag, span.chunk / ticks));
  for (auto [use, span] : llvm::reverse(outputs)) {
    outputLag = span.lag = lateTicks == 0 ? 0 : lateTicks * (span.chunk / ticks);
    want(*use, span);
  }
}

} // namespace benday::edges
