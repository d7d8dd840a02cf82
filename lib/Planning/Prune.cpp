#include "benday/Dialect/Ops.h"
#include "benday/Planning/Passes.h"

#include "mlir/IR/Builders.h"

namespace benday {

#define GEN_PASS_DEF_PRUNEPASS
#include "benday/Planning/Passes.h.inc"

/// Returns the scan that stands in its place.
static ScanOp dropUnusedOutputs(ScanOp scan) {
  llvm::BitVector unused(scan.getNumResults());
  SmallVector<Value> kept;
  for (mlir::OpResult result : scan.getResults()) {
    if (result.getResultNumber() >= scan.getStates().size() && result.use_empty())
      unused.set(result.getResultNumber());
    else
      kept.push_back(result);
  }
  if (unused.none() || kept.empty())
    return scan;
  scan.getBody()->getTerminator()->eraseOperands(unused);
  auto smaller = mlir::OpBuilder(scan).create<ScanOp>(
      scan.getLoc(), mlir::ValueRange(kept).getTypes(), scan.getStates(), scan.getSequences(),
      scan.getReverse());
  smaller.getRegion().takeBody(scan.getRegion());
  for (auto [before, after] : llvm::zip(kept, smaller.getResults()))
    before.replaceAllUsesWith(after);
  scan.erase();
  return smaller;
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
      op = dropUnusedOutputs(scan);
    for (mlir::Region &region : op->getRegions())
      prune(region.front());
  }
}

namespace {

struct PrunePass : impl::PrunePassBase<PrunePass> {
  void runOnOperation() override {
    for (mlir::Block &block : getOperation())
      prune(block);
  }
};

} // namespace
} // namespace benday
