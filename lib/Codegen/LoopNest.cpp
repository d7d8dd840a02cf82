#include "LoopNest.h"
#include "benday/Dialect/Tensor.h"

namespace benday::codegen {

static bool isFlatMemory(Value memory) {
  auto type = mlir::dyn_cast<mlir::MemRefType>(memory.getType());
  return type && type.getRank() == 1 && type.getElementType().isIntOrFloat() &&
         type.getElementTypeBitWidth() >= 8 && type.getElementTypeBitWidth() <= 64 &&
         type.getLayout().isIdentity();
}

/// Whether `TileEvaluator` can run the body of `generic`. Only the last generic may scatter.
static bool isScalarCode(linalg::GenericOp generic, bool mayStore) {
  auto isScalar = [](mlir::Type type) { return type.isIntOrIndexOrFloat(); };
  return llvm::all_of(generic.getBody()->without_terminator(), [&](Operation &op) {
    if (auto load = mlir::dyn_cast<memref::LoadOp>(op))
      return isFlatMemory(load.getMemref());
    if (auto store = mlir::dyn_cast<memref::StoreOp>(op))
      return mayStore && isFlatMemory(store.getMemref());
    bool isKnown = mlir::isa<linalg::IndexOp, AddDotOp>(op) ||
                   mlir::isa_and_present<arith::ArithDialect, math::MathDialect>(op.getDialect());
    return isKnown && op.getNumResults() == 1 && isScalar(op.getResultTypes().front()) &&
           llvm::all_of(op.getOperandTypes(), isScalar);
  });
}

/// Adds the stream of `operand` to `nest`, and the sizes of the axes that it moves along.
static bool readStream(LoopNest &nest, linalg::GenericOp op, mlir::OpOperand &operand) {
  auto cast = operand.get().getDefiningOp<memref::ReinterpretCastOp>();
  if (!cast || !isFlatMemory(cast.getSource()) || cast.isDynamicOffset(0))
    return false;
  Builder builder(cast.getLoc(), cast);
  SmallVector<mlir::OpFoldResult> zeros(nest.axisCount(), builder.getIndexAttr(0));
  MemoryStream stream{cast.getSource(), cast.getStaticOffset(0), zeros, zeros};
  for (auto [index, size, stride] : llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                                              cast.getMixedSizes(), cast.getMixedStrides())) {
    if (auto loop = mlir::dyn_cast<mlir::AffineDimExpr>(index)) {
      if (stream.stride(loop.getPosition()) != 0)
        return false;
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
    if (index == lane.floorDiv(tile) && mlir::getConstantIntValue(stride).value_or(0) % tile == 0)
      stream.originStrides[lanes] = mlir::getAsOpFoldResult(builder.createOrFold<arith::DivUIOp>(
          mlir::getValueOrCreateConstantIndexOp(builder, cast.getLoc(), stride),
          builder.create<arith::ConstantIndexOp>(tile)));
    else if (index == lane % tile)
      stream.strides[lanes] = stride;
    else
      return false;
  }
  nest.streams[op.getMatchingBlockArgument(&operand)] = stream;
  return true;
}

/// Finds the fills and the generics, which must be all the linalg that `function` has.
static bool readOps(LoopNest &nest, func::FuncOp function, SmallVector<Value> &buffers) {
  auto generics = llvm::to_vector(function.getOps<linalg::GenericOp>());
  for (auto fill : function.getOps<linalg::FillOp>()) {
    auto kind = fill->getAttrOfType<vector::CombiningKindAttr>(kCombineAttr);
    if (!kind || !fill.output().getDefiningOp<memref::AllocaOp>() ||
        fill.value().getType() != elementTypeOf(fill.output()))
      return false;
    nest.accumulators.push_back({fill.value(), kind.getValue()});
    buffers.push_back(fill.output());
  }
  // Anything else that touches memory would end up on the wrong side of the loops.
  bool hasOthers = llvm::any_of(function.getOps(), [](Operation &op) {
    return !mlir::isa<linalg::GenericOp, linalg::FillOp, memref::AllocaOp>(op) &&
           !mlir::isMemoryEffectFree(&op);
  });
  if (hasOthers || !function.getBody().hasOneBlock() ||
      generics.size() != (buffers.empty() ? 1 : 2))
    return false;
  nest.results = generics.back();
  if (!buffers.empty()) {
    nest.reduction = generics.front();
    if (!llvm::equal(nest.reduction.getOutputs(), buffers) ||
        !llvm::equal(nest.results.getInputs().take_front(buffers.size()), buffers) ||
        nest.reduction.getNumLoops() < nest.outerCount() ||
        !isScalarCode(nest.reduction, /*mayStore=*/false))
      return false;
  }
  nest.sizes.resize(generics.front().getNumLoops());
  // Outputs are only written, and a set of axes is 64 bits.
  return llvm::all_of(nest.results.getRegionOutputArgs(),
                      [](Value old) { return old.use_empty(); }) &&
         nest.results.getNumResults() == 0 && nest.axisCount() <= 64 &&
         isScalarCode(nest.results, /*mayStore=*/true);
}

static bool readStreams(LoopNest &nest, ArrayRef<Value> accumulators) {
  for (linalg::GenericOp op : {nest.reduction, nest.results})
    if (op)
      for (mlir::OpOperand &operand : op->getOpOperands())
        if (!llvm::is_contained(accumulators, operand.get()) && !readStream(nest, op, operand))
          return false;
  return llvm::none_of(nest.sizes, [](mlir::OpFoldResult size) { return size.isNull(); });
}

std::optional<LoopNest> LoopNest::read(func::FuncOp function) {
  auto refuse = [&] {
    function.emitError("is not a kernel as --benday-lower-to-linalg writes them");
    return std::nullopt;
  };
  LoopNest nest;
  SmallVector<Value> accumulators;
  if (!readOps(nest, function, accumulators))
    return refuse();
  Operation *first = nest.reduction ? nest.reduction : nest.results;
  nest.schedule = Schedule::of(first->getAttrOfType<ScheduleAttr>(kScheduleAttr));
  if (nest.schedule.tile.empty())
    nest.schedule.tile.assign(nest.axisCount(), 1);
  if (mlir::failed(nest.schedule.verify(first, nest.outerCount(), nest.axisCount())))
    return std::nullopt;
  for (mlir::BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), kStepAttr) && argument.getType().isIndex())
      nest.step = argument;
  bool hasStray = llvm::any_of(first->getDiscardableAttrs(), [](mlir::NamedAttribute each) {
    return each.getName().strref().starts_with("benday.") &&
           (each.getName() != kScheduleAttr || !mlir::isa<ScheduleAttr>(each.getValue()));
  });
  if (hasStray || !readStreams(nest, accumulators) || (nest.schedule.alternates != 0 && !nest.step))
    return refuse();
  return nest;
}

} // namespace benday::codegen
