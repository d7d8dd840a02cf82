#include "benday/Fusion/Constness.h"

#include "Gathers.h"
#include "NarrowFactors.h"

namespace benday {

using namespace fusion;

Constness::Constness(Operation *function) {
  function->walk([&](Operation *op) {
    if (op->getNumResults() == 0 || mlir::isa<ScanOp, IfOp, StateOp, ExtentOp>(op) ||
        !sizesUsedBy(op).isFixed())
      return;
    auto kernel = mlir::dyn_cast<KernelOp>(op);
    Operation *user = kernel ? kernel.getBody()->getTerminator() : op;
    if (llvm::all_of(user->getOperands(), [&](Value operand) { return (*this)(operand); }))
      constants.insert(op->result_begin(), op->result_end());
    else if (Operation *grid = gridOfIndices(op))
      constants.erase(grid->getResult(0));
    else
      for (Operation *decoder : decodersOf(op))
        constants.erase(decoder->getResult(0));
  });
}

} // namespace benday
