#include "benday/Dialect/Upstream.h"
#include "benday/Planning/Passes.h"
#include "benday/Planning/Plan.h"

#include "llvm/ADT/MapVector.h"

namespace benday {

#define GEN_PASS_DEF_SHAREKERNELSPASS
#include "benday/Planning/Passes.h.inc"

/// Whether the code is as fast without knowing this number. That of a shift, a power or a division
/// by an integer would not be.
static bool mayBeArgument(arith::ConstantOp op) {
  auto real = mlir::dyn_cast<mlir::FloatAttr>(op.getValue());
  bool hasInverse = real && real.getValue().getExactInverse(nullptr);
  return !op.getType().isIndex() && llvm::all_of(op->getUsers(), [&](Operation *user) {
    return mlir::isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::CmpFOp, arith::SelectOp,
                     arith::AddIOp, arith::SubIOp, arith::MulIOp>(user) ||
           (mlir::isa<arith::DivFOp>(user) && !hasInverse);
  });
}

namespace {

/// A kernel whose numbers are zero for now.
struct Blanked {
  explicit Blanked(func::FuncOp function) : function(function) {
    function.walk([&](arith::ConstantOp op) {
      if (!mayBeArgument(op))
        return;
      constants.push_back(op);
      numbers.push_back(op.getValue());
      op.setValueAttr(mlir::Builder(op).getZeroAttr(op.getType()));
    });
  }

  bool isLike(const Blanked &other) const {
    using Equivalence = mlir::OperationEquivalence;
    return func::FuncOp(function).getArgAttrsAttr() ==
               func::FuncOp(other.function).getArgAttrsAttr() &&
           numbers.size() == other.numbers.size() &&
           Equivalence::isRegionEquivalentTo(&function->getRegion(0), &other.function->getRegion(0),
                                             Equivalence::IgnoreLocations);
  }

  func::FuncOp function;
  SmallVector<arith::ConstantOp> constants;
  SmallVector<mlir::TypedAttr> numbers;
};

using Calls = llvm::StringMap<SmallVector<func::CallOp>>;

/// Keeps the first kernel. The numbers in which the others differ from it become its arguments.
void merge(ArrayRef<Blanked> alike, Calls &calls) {
  func::FuncOp kept = alike.front().function;
  for (size_t i : llvm::seq(alike.front().numbers.size())) {
    arith::ConstantOp constant = alike.front().constants[i];
    constant.setValueAttr(alike.front().numbers[i]);
    if (llvm::all_of(alike,
                     [&](const Blanked &each) { return each.numbers[i] == constant.getValue(); }))
      continue;
    (void)kept.insertArgument(kept.getNumArguments(), constant.getType(), {}, constant.getLoc());
    constant.replaceAllUsesWith(kept.getArguments().back());
    constant.erase();
    for (const Blanked &each : alike)
      for (func::CallOp call : calls[func::FuncOp(each.function).getName()])
        call.getOperandsMutable().append(
            mlir::OpBuilder(call)
                .create<arith::ConstantOp>(call.getLoc(), each.numbers[i])
                .getResult());
  }
  for (Blanked each : alike.drop_front()) {
    for (func::CallOp call : calls[each.function.getName()])
      call.setCallee(kept.getName());
    each.function.erase();
  }
}

struct ShareKernelsPass : impl::ShareKernelsPassBase<ShareKernelsPass> {
  void runOnOperation() override {
    Calls calls;
    getOperation().walk([&](func::CallOp call) { calls[call.getCallee()].push_back(call); });
    // `@prepare` is split off with its kernels, so it shares none with `@run`.
    llvm::MapVector<std::pair<mlir::Type, Operation *>, std::vector<SmallVector<Blanked, 1>>> kinds;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (!function.isPrivate() || function.isExternal() || calls[function.getName()].empty())
        continue;
      Blanked kernel(function);
      auto caller = calls[function.getName()].front()->getParentOfType<func::FuncOp>();
      auto &groups = kinds[{function.getFunctionType(), caller}];
      auto group = llvm::find_if(groups, [&](auto &each) { return each.front().isLike(kernel); });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(std::move(kernel));
    }
    for (const auto &[kind, groups] : kinds)
      for (ArrayRef<Blanked> alike : groups)
        merge(alike, calls);
  }
};

} // namespace
} // namespace benday
