#include "LoopNest.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace benday {

namespace linalg = mlir::linalg;
namespace memref = mlir::memref;

/// Adds the stream of `operand` to `nest`, and the sizes of the axes that it moves along.
static bool readStream(LoopNest &nest, linalg::GenericOp op, mlir::OpOperand &operand) {
  auto cast = operand.get().getDefiningOp<memref::ReinterpretCastOp>();
  if (!cast || llvm::is_contained(cast.getStaticStrides(), kExtent) || cast.isDynamicOffset(0))
    return false;
  Ints zeros(nest.axisCount(), 0);
  Stream stream{cast.getSource(), cast.getStaticOffset(0), zeros, zeros};
  for (auto [index, size, stride] : llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                                              cast.getMixedSizes(), cast.getStaticStrides())) {
    if (auto loop = mlir::dyn_cast<mlir::AffineDimExpr>(index)) {
      stream.strides[loop.getPosition()] = stream.originStrides[loop.getPosition()] = stride;
      nest.sizes[loop.getPosition()] = size;
      continue;
    }
    int64_t lanes = nest.schedule.lanes;
    if (lanes == Schedule::kNone)
      return false;
    mlir::AffineExpr lane = mlir::getAffineDimExpr(lanes, op.getContext());
    int64_t tile = nest.schedule.tile[lanes];
    stream.isPadded = true;
    if (index == lane.floorDiv(tile) && stride % tile == 0)
      stream.originStrides[lanes] = stride / tile;
    else if (index == lane % tile)
      stream.strides[lanes] = stride;
    else
      return false;
  }
  nest.streams[op.getMatchingBlockArgument(&operand)] = stream;
  return true;
}

static bool readOps(LoopNest &nest, mlir::func::FuncOp function) {
  auto generics = llvm::to_vector(function.getOps<linalg::GenericOp>());
  SmallVector<Value> buffers;
  for (auto fill : function.getOps<linalg::FillOp>()) {
    auto kind = fill->getAttrOfType<mlir::vector::CombiningKindAttr>(kCombineAttr);
    if (!kind)
      return false;
    nest.accumulators.push_back({fill.value(), kind.getValue()});
    buffers.push_back(fill.output());
  }
  if (generics.size() != (buffers.empty() ? 1 : 2))
    return false;
  nest.results = generics.back();
  if (!buffers.empty()) {
    nest.reduction = generics.front();
    if (!llvm::equal(nest.reduction.getOutputs(), buffers) ||
        !llvm::equal(nest.results.getInputs().take_front(buffers.size()), buffers))
      return false;
  }

  nest.sizes.resize(generics.front().getNumLoops());
  nest.schedule = Schedule::of(generics.front(), nest.axisCount());
  for (linalg::GenericOp op : generics)
    for (mlir::OpOperand &operand : op->getOpOperands())
      if (!llvm::is_contained(buffers, operand.get()) && !readStream(nest, op, operand))
        return false;
  return llvm::none_of(nest.sizes, [](mlir::OpFoldResult size) { return size.isNull(); });
}

std::optional<LoopNest> LoopNest::read(mlir::func::FuncOp function) {
  LoopNest nest;
  if (readOps(nest, function))
    return nest;
  function.emitError("is not a kernel as --benday-lower-to-linalg writes them");
  return std::nullopt;
}

} // namespace benday
