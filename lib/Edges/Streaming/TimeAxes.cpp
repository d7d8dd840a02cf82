#include "TimeAxes.h"

#include "Positions.h"
#include "StepLoops.h"

void benday::refuseStreaming(mlir::Operation *op, const std::string &cause, Need::Kind need) {
  refuseFor(need, describeNode(op->getLoc()), ": it ", cause,
            ", so chunks would not give what one whole run gives; run whole sequences, or name the "
            "state with carry={output: input} or --carry");
}

namespace benday::edges {

static bool computes(Operation *op) { return !mlir::isa<mlir::func::ReturnOp, UpdateOp>(op); }

Operation *readerOf(Value value) {
  auto found = llvm::find_if(value.getUsers(), computes);
  return found == value.user_end() ? nullptr : *found;
}

/// Replaces `op` with a padding, if it puts constants before or after one tensor.
static Operation *turnIntoPad(ConcatOp op) {
  auto parts = op.getInputs();
  auto inner = llvm::find_if_not(parts, splatOf);
  if (inner == parts.end() || parts.size() != 2 || !llvm::any_of(parts, splatOf))
    return nullptr;
  bool isFirst = inner == parts.begin();
  Value filler = parts[isFirst ? 1 : 0];
  Builder builder(op.getLoc(), op);
  auto axis = static_cast<int64_t>(op.getAxis());
  Sizes none(rankOf(op), 0), some = setAxes(none, axis, shapeOf(filler)[axis]);
  Value padded = pad({builder, *inner}, fillerOf(builder, filler), isFirst ? none : some,
                     isFirst ? some : none)
                     .value();
  op.replaceAllUsesWith(padded);
  op.erase();
  return padded.getDefiningOp();
}

StreamedGraph::StreamedGraph(mlir::func::FuncOp function, bool mayMix)
    : block(function.front()), inputs(axesOf(function)), mayMix(mayMix) {
  sizesUsedBy(function).fixed("finding the axis of time");
  // Without a name for time, one more padding would be one more guess at it.
  bool hasNamedTime = llvm::any_of(inputs, [](ArrayRef<InputAxis> axes) {
    return llvm::any_of(axes,
                        [](const InputAxis &axis) { return axis.hint() == InputAxis::Hint::Time; });
  });
  for (Operation &op : llvm::make_early_inc_range(block)) {
    sizesUsedBy(&op).fixed("finding the axis of time");
    if (auto softmax = mlir::dyn_cast<SoftmaxOp>(op); softmax && op.hasAttr(kCausalAttr))
      if (std::optional<Attention> attention = Attention::around(softmax))
        attentions.push_back(*attention);
    auto loop = mlir::dyn_cast<ScanOp>(op);
    if (loop && loop->hasAttr(kRecurrentAttr))
      loops.push_back(loop);
    else if (loop && !loop.getLengths() && !mayMix)
      simplifyLoop(loop);
    else if (auto joined = mlir::dyn_cast<ConcatOp>(op); joined && hasNamedTime && !mayMix)
      joinedPads.insert(turnIntoPad(joined));
  }
  for (ScanOp loop : loops) {
    auto outputs = loop.getResults().drop_front(loop.getStates().size());
    if (outputs.empty() || llvm::any_of(llvm::concat<Value>(loop.getSequences(), outputs),
                                        [](Value each) { return rankOf(each) < 2; }))
      refuse("a recurrent scan should take and give sequences of [steps, batch, ...]");
  }
}

/// Whether time can be followed in `block`, which may be the body of a loop within loops.
static bool isFollowable(mlir::Block *block) {
  auto loop = mlir::dyn_cast<ScanOp>(block->getParentOp());
  return loop ? !loop.getLengths() && isFollowable(loop->getBlock())
              : mlir::isa<mlir::func::FuncOp>(block->getParentOp());
}

TimeAxes::TimeAxes(const StreamedGraph &graph, ArrayRef<Start> starts, bool mayMix)
    : graph(&graph), mayMix(mayMix) {
  mlir::Block &block = graph.block;
  for (const auto &[value, axis, reason] : starts)
    mark(value, {{axis}}, reason);
  // Breadth first, so that a refusal names the op that is nearest to a layer with state.
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile.
  for (size_t next = 0; next < pending.size(); ++next) {
    Value value = pending[next];
    Trace trace = places.at(value);
    auto argument = mlir::dyn_cast<mlir::BlockArgument>(value);
    if (auto result = mlir::dyn_cast<mlir::OpResult>(value))
      spread(result.getOwner(), result.getOwner()->getNumOperands() + result.getResultNumber(),
             trace);
    else if (auto loop = mlir::dyn_cast<ScanOp>(argument.getOwner()->getParentOp()))
      spreadAcrossLoop(loop, argument.getArgNumber(), /*isArgument=*/true, trace);
    else
      spreadByName(argument, trace.axis);
    for (mlir::OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (!computes(user))
        continue;
      if (!isFollowable(user->getBlock()) || (graph.mayMix && user->getBlock() != &block))
        mixes(block.findAncestorOpInBlock(*user));
      else if (mlir::isa<YieldOp>(user))
        spreadAcrossLoop(user->getParentOfType<ScanOp>(), use.getOperandNumber(),
                         /*isArgument=*/false, trace);
      else
        spread(user, use.getOperandNumber(), trace);
    }
  }
}

void TimeAxes::spreadByName(mlir::BlockArgument input, int64_t axis) {
  const InputAxis &own = graph->inputs[input.getArgNumber()][axis];
  for (auto [other, axes] : llvm::zip(graph->block.getArguments(), graph->inputs))
    for (const InputAxis &each : axes)
      if (each.isNamedLike(own) && other != input && readerOf(other))
        mark(other, {{each.axis}}, readerOf(other));
}

std::optional<Place> TimeAxes::placeOf(Value value) const {
  auto found = places.find(value);
  return found == places.end() ? std::nullopt : std::optional<Place>(found->second);
}

std::optional<int64_t> TimeAxes::axisOf(Value value) const {
  std::optional<Place> place = placeOf(value);
  return place ? std::optional(place->axis) : std::nullopt;
}

const Attention *TimeAxes::attentionAt(Operation *op) const {
  for (const Attention &attention : graph->attentions)
    if ((op == attention.scores || op == attention.mix) && runsAlong(attention.softmax))
      return &attention;
  return nullptr;
}

void TimeAxes::mixes(Operation *op, const char *cause) {
  if (op->hasOneUse() && mlir::isa<CheckOp>(*op->user_begin()))
    return;
  hasMixed = true;
  if (!mayMix)
    refuseStreaming(op, cause);
}

void TimeAxes::mark(Value value, const Trace &trace, Operation *reason) {
  if (splatOf(value))
    return;
  if (Operation *source = value.getDefiningOp(); source && source->getNumOperands() == 0) {
    if (trace.lengthIn(value).fixed() <= trace.inner || isSteady(value, trace, trace.inner))
      return;
    if (graph->mayMix || !countsSteps(value, trace))
      return mixes(reason, "depends on the position in time");
    counts = counts ? counts : reason;
  }
  auto [entry, isNew] = places.try_emplace(value, trace);
  if (isNew)
    pending.push_back(value);
  else if (entry->second != trace)
    mixes(reason);
}

void TimeAxes::spreadThroughReshape(ReshapeOp op, Value from, Value to, const Trace &trace) {
  int64_t before = trace.lengthIn(from).fixed();
  if (before <= trace.inner) {
    hasLost = true;
    return;
  }
  std::optional<Place> place = trace.reshaped(from, to);
  if (!place)
    return mixes(op);
  int64_t after = place->lengthIn(to).fixed(), steps = before / trace.inner;
  if (after % steps == 0)
    return mark(to, {*place, after / steps}, op);
  if (before % after != 0 || graph->mayMix)
    return mixes(op);
  frames = frames ? frames : op;
  mark(to, {*place}, op);
}

void TimeAxes::spreadAlongLoop(ScanOp loop, const Trace &trace) {
  if (trace.outer > 1 || graph->mayMix || loop.getReverse() || loop->getBlock() != &graph->block)
    return mixes(loop);
  along.insert(loop);
  remembers = remembers || loop.getStates().empty() ? remembers : loop;
  size_t states = loop.getStates().size();
  lastSteps.insert_range(loop.getResults().take_front(states));
  for (Value sequence :
       llvm::concat<Value>(loop.getSequences(), loop.getResults().drop_front(states)))
    mark(sequence, {}, loop);
}

void TimeAxes::spreadAcrossLoop(ScanOp loop, size_t index, bool isArgument, Trace trace) {
  bool isState = index < loop.getStates().size();
  Trace outside = trace;
  outside.axis += !isState;
  if (isState || isArgument) {
    mark(loop.getBody()->getArgument(index), trace, loop);
    mark(loop->getOperand(index), outside, loop);
  }
  if (isState || !isArgument) {
    mark(loop.getBody()->getTerminator()->getOperand(index), trace, loop);
    mark(loop.getResult(index), outside, loop);
  }
}

bool TimeAxes::spreadThroughAttention(Operation *op, Value value, const Trace &trace) {
  for (const Attention &attention : graph->attentions) {
    auto sequences = attention.sequences();
    if ((op != attention.scores && op != attention.mix) ||
        !llvm::is_contained(sequences, std::pair<Value, Place>(value, trace)))
      continue;
    along.insert(attention.softmax);
    remembers = remembers ? remembers : attention.softmax;
    counts = counts ? counts : attention.softmax;
    for (auto [sequence, place] : sequences)
      mark(sequence, {place}, op);
    return true;
  }
  return false;
}

static bool takesLastStep(Operation *op, int64_t axis) {
  auto slice = mlir::dyn_cast<SliceOp>(op);
  if (!slice || shapeOf(slice)[axis] != 1)
    return false;
  Size whole = shapeOf(slice.getInput())[axis];
  return whole != 1 && slice.getStarts()[axis] == whole - 1;
}

void TimeAxes::spread(Operation *op, size_t index, Trace trace) {
  auto values = llvm::to_vector(llvm::concat<Value>(op->getOperands(), op->getResults()));
  if (auto reshape = mlir::dyn_cast<ReshapeOp>(op))
    return spreadThroughReshape(reshape, values[index], values[1 - index], trace);
  if (spreadThroughAttention(op, values[index], trace))
    return;
  if (takesLastStep(op, trace.axis)) {
    lastSteps.insert(values.back());
    return;
  }
  if (auto loop = mlir::dyn_cast<ScanOp>(op); loop && !loop.getLengths()) {
    bool isOperand = index < op->getNumOperands();
    size_t position = isOperand ? index : index - op->getNumOperands();
    bool isState = position < loop.getStates().size(), isLayer = op->hasAttr(kRecurrentAttr);
    if (!isState && trace.axis == 0 && !isLayer)
      return spreadAlongLoop(loop, trace);
    // The labels of a layer tell enough of an axis that is only a candidate.
    if ((isState || trace.axis > 0) && !graph->mayMix && !(isLayer && mayMix)) {
      trace.axis -= !isState;
      return spreadAcrossLoop(loop, position, isOperand, trace);
    }
  }

  SmallVector<Ints> labels = labelAxes(op);
  int64_t label = labels[index][trace.axis];
  // A single step that is broadcast becomes something other than time.
  if (label == kMixed)
    return shapeOf(values[index])[trace.axis] == 1 && mlir::isa<BroadcastOp, GatherOp>(op)
               ? void()
               : mixes(op);
  if (auto loop = mlir::dyn_cast<ScanOp>(op); loop && label == 0) {
    along.insert(op);
    lastSteps.insert_range(loop.getResults().take_front(loop.getStates().size()));
  }
  // The elements of one window.
  if (mlir::isa<WindowOp>(op) && label >= rankOf(values.front()))
    return mixes(op);
  if (Sliding sliding = Sliding::of(op, label); sliding != Sliding()) {
    if (trace.outer > 1)
      return mixes(op);
    if (mlir::isa<SliceOp>(op) && !graph->mayMix && followsFromConstants(values.front())) {
      tables.insert(op);
      counts = counts ? counts : op;
      return;
    }
    trace.inner = 1;
    remembers = remembers || (sliding.reach == 1 && sliding.low == 0) ? remembers : op;
  }
  for (auto [value, others] : llvm::zip(values, labels))
    if (std::optional<int64_t> axis = axisWithLabel(others, label))
      mark(value, {{*axis, trace.outer}, trace.inner}, op);
}

} // namespace benday::edges
