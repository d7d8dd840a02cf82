#include "benday/Dialect/Ops.h"
#include "benday/Fusion/Passes.h"

#include "mlir/IR/Builders.h"

namespace benday {

#define GEN_PASS_DEF_PRUNEPASS
#include "benday/Fusion/Passes.h.inc"

/// Drops the outputs that are unused or that repeat another. Returns what stands in the scan's
/// place.
static ScanOp pruneOutputs(ScanOp scan) {
  Operation *yield = scan.getBody()->getTerminator();
  llvm::BitVector unused(scan.getNumResults());
  llvm::DenseMap<Value, Value> outputOf;
  for (mlir::OpResult output : scan.getResults().drop_front(scan.getStates().size()))
    if (auto [first, isNew] =
            outputOf.try_emplace(yield->getOperand(output.getResultNumber()), output);
        !isNew)
      output.replaceAllUsesWith(first->second);
  SmallVector<Value> kept;
  for (mlir::OpResult result : scan.getResults()) {
    if (result.getResultNumber() >= scan.getStates().size() && result.use_empty())
      unused.set(result.getResultNumber());
    else
      kept.push_back(result);
  }
  if (unused.none())
    return scan;
  yield->eraseOperands(unused);
  ScanOp smaller = scan.rebuild(scan.getStates(), scan.getSequences());
  for (auto [before, after] : llvm::zip(kept, smaller.getResults()))
    before.replaceAllUsesWith(after);
  scan.erase();
  return smaller;
}

/// Drops the sequences that no step reads, and the unused states that are only passed on.
static void pruneOperands(ScanOp scan) {
  mlir::Block *body = scan.getBody();
  Operation *yield = body->getTerminator();
  llvm::BitVector idleArguments(body->getNumArguments()), idleResults(scan.getNumResults());
  SmallVector<Value> states, sequences, kept;
  for (auto [index, argument] : llvm::enumerate(body->getArguments())) {
    bool isState = index < scan.getStates().size();
    if (isState)
      idleResults[index] = scan.getResult(index).use_empty() && argument.hasOneUse() &&
                           yield->getOperand(index) == argument;
    // One sequence must stay, to count the steps.
    bool isLastChance = index + 1 == body->getNumArguments() && sequences.empty();
    idleArguments[index] =
        isState ? idleResults.test(index) : argument.use_empty() && !isLastChance;
    if (!idleArguments[index])
      (isState ? states : sequences).push_back(scan->getOperand(index));
  }
  if (idleArguments.none())
    return;
  yield->eraseOperands(idleResults);
  body->eraseArguments(idleArguments);
  ScanOp smaller = scan.rebuild(states, sequences);
  for (auto [index, result] : llvm::enumerate(scan.getResults()))
    if (!idleResults[index])
      kept.push_back(result);
  for (auto [before, after] : llvm::zip(kept, smaller.getResults()))
    before.replaceAllUsesWith(after);
  scan.erase();
}

/// From the last op to the first, so that one sweep removes whole chains.
static void prune(mlir::Block &block) {
  for (Operation *op = &block.back(), *earlier = nullptr; op; op = earlier) {
    earlier = op->getPrevNode();
    if (mlir::isOpTriviallyDead(op)) {
      op->erase();
      continue;
    }
    if (auto scan = mlir::dyn_cast<ScanOp>(op))
      op = pruneOutputs(scan);
    for (mlir::Region &region : op->getRegions())
      prune(region.front());
    if (auto scan = mlir::dyn_cast<ScanOp>(op))
      pruneOperands(scan);
  }
}

namespace {

struct PrunePass : impl::PrunePassBase<PrunePass> {
  void transform() override {
    for (mlir::Block &block : getOperation())
      prune(block);
  }
};

} // namespace
} // namespace benday
