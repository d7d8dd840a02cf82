#include "Backward.h"

#include "llvm/ADT/SetVector.h"

namespace benday::autodiff {

/// A kink's rule selects, which unlike a product with its slope stops an infinite gradient.
static bool isSmooth(Operation *op) {
  return mlir::isa_and_present<AddOp, SubOp, MulOp, DivOp, NegOp, ErfOp, TanhOp, SigmoidOp, ExpOp,
                               Log1pOp, PowOp>(op);
}

bool applySlope(Operation *op, Backward &back) {
  constexpr size_t kMostOps = 12;
  if (!isSmooth(op) || !elementTypeOf(op->getResult(0)).isF32())
    return false;
  // Takes in the latest of the tensors that the ops so far read, until only one is left.
  SmallVector<Operation *> ops{op}, function;
  llvm::SetVector<Value> read;
  Value argument;
  while (ops.size() <= kMostOps) {
    read.insert_range(llvm::make_filter_range(ops.back()->getOperands(), std::not_fn(splatOf)));
    if (read.size() == 1)
      std::tie(function, argument) = std::pair(ops, read.front());
    const Value *next = llvm::find_if(read, [&](Value value) {
      return isSmooth(value.getDefiningOp()) && back.maySkip(value) && !back.gradientOf(value) &&
             llvm::all_of(value.getUsers(),
                          [&](Operation *user) { return llvm::is_contained(ops, user); });
    });
    if (next == read.end())
      break;
    ops.push_back(next->getDefiningOp());
    read.remove(Value(*next));
  }
  // Unless the argument is read twice, the rules keep no more than one tensor anyway.
  if (!argument || llvm::count_if(function, [&](Operation *each) {
                     return llvm::is_contained(each->getOperands(), argument);
                   }) < 2)
    return false;

  mlir::Location outer = back.builder.getLoc();
  back.builder.setLoc(op->getLoc());
  std::ranges::reverse(function);
  Backward within(back.builder, argument);
  Tensor y = back.tensor(op->getResult(0));
  within.run(function, y.value(), fullLike(y, 1));
  back.add(argument, back.gradientOf(y.value()) * within.gradientOf(argument));
  back.builder.setLoc(outer);
  return true;
}

} // namespace benday::autodiff
