#include "StepLoops.h"

#include "Positions.h"

#include "benday/Dialect/Folding.h"

#include "llvm/ADT/SetVector.h"

namespace benday::edges {

/// Through the ops that leave each element as it is, if it is a count.
static Value countBehind(Value value) {
  Operation *op = value.getDefiningOp();
  if (isWholeView(op) ||
      (mlir::isa_and_present<CastOp>(op) && elementTypeOf(value).getIntOrFloatBitWidth() >= 32))
    return countBehind(op->getOperand(0));
  // An index that is not negative does not wrap.
  auto wrap = value.getDefiningOp<SelectOp>();
  auto test = wrap ? wrap.getCondition().getDefiningOp<LessOp>() : nullptr;
  if (test && test.getLhs() == wrap.getOnFalse() &&
      traceSizes(countBehind(test.getRhs())) == Sizes{0})
    return countBehind(wrap.getOnFalse());
  return value;
}

/// Whether each element of `value` is the number of the trip.
static bool isTripNumber(ScanOp loop, Value value) {
  auto argument = mlir::dyn_cast<mlir::BlockArgument>(countBehind(value));
  if (!argument || argument.getOwner() != loop.getBody())
    return false;
  Value given = loop->getOperand(argument.getArgNumber());
  if (argument.getArgNumber() >= loop.getStates().size())
    return countsSteps(given, {});
  auto next = countBehind(loop.getBody()->getTerminator()->getOperand(argument.getArgNumber()))
                  .getDefiningOp<AddOp>();
  auto addsOne = [&](Value a, Value b) {
    return countBehind(a) == argument && traceSizes(b) == Sizes{1};
  };
  return traceSizes(given) == Sizes{0} && next &&
         (addsOne(next.getLhs(), next.getRhs()) || addsOne(next.getRhs(), next.getLhs()));
}

/// Moves what is the same in every trip to before the loop.
static void hoistInvariants(ScanOp loop) {
  mlir::Block *body = loop.getBody();
  for (auto [state, argument, next] :
       llvm::zip(loop.getStates(), body->getArguments(), body->getTerminator()->getOpOperands()))
    if (next.get() == argument)
      argument.replaceAllUsesWith(state);
  for (Operation &op : llvm::make_early_inc_range(body->without_terminator()))
    if (mlir::isPure(&op) && op.getNumRegions() == 0 &&
        llvm::none_of(op.getOperands(), [&](Value each) { return each.getParentBlock() == body; }))
      op.moveBefore(loop);
}

static void readAsSequences(ScanOp loop) {
  mlir::Block *body = loop.getBody();
  for (GatherOp gather : llvm::make_early_inc_range(body->getOps<GatherOp>())) {
    auto axis = static_cast<int64_t>(gather.getAxis());
    if (gather.getData().getParentBlock() == body ||
        shapeOf(gather.getData())[axis] != loop.getLength() || loop.getReverse() ||
        !isTripNumber(loop, gather.getIndices()))
      continue;
    Builder builder(gather.getLoc(), loop);
    Tensor sequence = moveAxis({builder, gather.getData()}, axis, 0);
    loop.getSequencesMutable().append(sequence.value());
    Value step = body->addArgument(loop.getStepType(sequence.value()), gather.getLoc());
    builder.setInsertionPoint(gather);
    gather.replaceAllUsesWith(broadcast(unsqueeze({builder, step}, axis), shapeOf(gather)).value());
    // The check of its index cannot fail.
    for (CheckOp check : llvm::make_early_inc_range(body->getOps<CheckOp>())) {
      Value condition = check.getCondition();
      if (auto all = condition.getDefiningOp<ReduceOp>())
        condition = all.getInput();
      auto test = condition.getDefiningOp<LessOp>();
      if (test && check.getLoc() == gather.getLoc() && isTripNumber(loop, test.getLhs()))
        check.erase();
    }
    gather.erase();
  }
}

/// All that the used results and the checks follow from, in this trip or an earlier one.
static llvm::SetVector<Value> neededIn(ScanOp loop) {
  mlir::Block *body = loop.getBody();
  Operation *yield = body->getTerminator();
  llvm::SetVector<Value> needed;
  auto addOperands = [&](Operation *op) {
    op->walk([&](Operation *inner) { needed.insert_range(inner->getOperands()); });
  };
  for (Operation &op : body->without_terminator())
    if (!mlir::isMemoryEffectFree(&op))
      addOperands(&op);
  for (auto [index, result] : llvm::enumerate(loop.getResults())) {
    if (index >= loop.getStates().size())
      needed.insert(yield->getOperand(index));
    else if (!result.use_empty())
      needed.insert(body->getArgument(index));
  }
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (value.getParentBlock() != body)
      continue;
    if (Operation *op = value.getDefiningOp())
      addOperands(op);
    else if (unsigned index = mlir::cast<mlir::BlockArgument>(value).getArgNumber();
             index < loop.getStates().size())
      needed.insert(yield->getOperand(index));
  }
  return needed;
}

void simplifyLoop(ScanOp loop) {
  hoistInvariants(loop);
  readAsSequences(loop);
  mlir::Block *body = loop.getBody();
  llvm::SetVector<Value> needed = neededIn(loop);
  size_t stateCount = loop.getStates().size();
  // One sequence must stay, to count the steps.
  if (llvm::none_of(body->getArguments().drop_front(stateCount),
                    [&](Value step) { return needed.contains(step); }))
    needed.insert(body->getArgument(stateCount));

  llvm::BitVector idleArguments(body->getNumArguments()), idleResults(loop.getNumResults());
  SmallVector<Value> states, sequences;
  for (auto [index, argument] : llvm::enumerate(body->getArguments())) {
    idleArguments[index] = !needed.contains(argument);
    if (!idleArguments[index])
      (index < stateCount ? states : sequences).push_back(loop->getOperand(index));
    else if (index < stateCount)
      idleResults.set(index);
  }
  body->getTerminator()->eraseOperands(idleResults);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (mlir::isOpTriviallyDead(&op))
      op.erase();
  body->eraseArguments(idleArguments);
  auto kept = loop.rebuild(states, sequences).getResults().begin();
  for (auto [index, result] : llvm::enumerate(loop.getResults()))
    if (!idleResults[index])
      result.replaceAllUsesWith(*kept++);
  loop.erase();
}

} // namespace benday::edges
