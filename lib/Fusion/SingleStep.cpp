// Code for blocks of steps wastes most of each vector on a single one, and its sums wait for each
// other. Hosts that call for each sample are common, so they get code of their own.

#include "benday/Dialect/Ops.h"
#include "benday/Fusion/Passes.h"

#include "mlir/IR/AttrTypeSubElements.h"

namespace benday {

#define GEN_PASS_DEF_ADDSINGLESTEPPASS
#include "benday/Fusion/Passes.h.inc"

using mlir::func::FuncOp;

/// Whether the only size that varies is the count of steps that follow a hidden history.
static bool slidesByItsSize(FuncOp function) {
  std::vector<Symbol> symbols = symbolsOf(function);
  if (symbols.size() != 1 || symbols.front().isFromData() || symbols.front().bound < 2 ||
      llvm::any_of(function.getOps<ScanOp>(), [](ScanOp scan) { return scan.getLengths(); }))
    return false;
  return llvm::any_of(function.getOps<ConcatOp>(), [&](ConcatOp joined) {
    auto state = joined.getInputs().front().getDefiningOp<StateOp>();
    return state && state.getHidden() && !shapeOf(joined)[joined.getAxis()].isFixed();
  });
}

/// Returns whether a single step meets all that `function` requires.
static bool fixAtOne(FuncOp function) {
  auto fixed = [](Sizes sizes) {
    for (Size &size : sizes)
      size = size.replace([](const Symbol &) { return 1; });
    return sizes;
  };
  bool isMet = true;
  function.walk([&](Operation *op) {
    if (auto slice = mlir::dyn_cast<SliceOp>(op))
      slice.setStarts(slice.getFirsts());
    isMet &= llvm::all_of(fixed(sizesUsedBy(op)), [&](const Size &size) {
      return size.least() >= 0 || mlir::isa<ExtentOp>(op);
    });
    if (mlir::isa<RequireOp>(op))
      op->erase();
  });
  if (!isMet)
    return false;
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](SizesAttr sizes) { return SizesAttr::get(sizes.getContext(), fixed(sizes.getSizes())); });
  replacer.addReplacement([&](mlir::RankedTensorType type) {
    return std::pair<mlir::Type, mlir::WalkResult>(
        tensorType(fixed(sizesIn(type)), type.getElementType()), mlir::WalkResult::skip());
  });
  replacer.recursivelyReplaceElementsIn(function, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  return true;
}

namespace {

struct AddSingleStepPass : impl::AddSingleStepPassBase<AddSingleStepPass> {
  void runOnOperation() override {
    auto functions = getOperation().getOps<FuncOp>();
    if (!llvm::hasSingleElement(functions))
      return;
    FuncOp function = *functions.begin();
    auto add = [&] {
      spellOutSizes(getOperation());
      if (!slidesByItsSize(function))
        return;
      mlir::OwningOpRef single = function.clone();
      single->setName(kSingleStepFunction);
      if (fixAtOne(*single))
        getOperation().push_back(single.release());
    };
    if (mlir::failed(verifyTensorFunction(function)) ||
        mlir::failed(reportRefusals(add, [&] { return function.getLoc(); })))
      signalPassFailure();
  }
};

} // namespace
} // namespace benday
