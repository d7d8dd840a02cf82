#include "Gathers.h"

#include "Narrow.h"

namespace benday::fusion {

Tensor gatherOnlyWhatIsKept(Builder &builder, Operation *op) {
  if (!mlir::isa<GatherOp, SliceOp>(op))
    return {};
  auto rows = op->getOperand(0).getDefiningOp<GatherOp>();
  Sizes shape = shapeOf(op->getResult(0));
  int64_t last = std::ssize(shape) - 1;
  if (!rows || !rows->hasOneUse() || rows->getBlock() != op->getBlock() ||
      static_cast<int64_t>(rows.getAxis()) != last - 1 ||
      shapeOf(rows).drop_back() != shape.drop_back())
    return {};
  Tensor x(builder, rows.getData()), row = withoutRepeats({builder, rows.getIndices()});
  Size height = x.size(-2), width = x.size(-1);
  if (row.size(-1) != 1 || 2 * shape.back().usual() > width.usual())
    return {};
  if (auto part = mlir::dyn_cast<SliceOp>(op)) {
    if (llvm::count(part.getSteps().drop_back(), 1) != last)
      return {};
    x = slice(x, setAxes(Sizes(last + 1, 0), last, part.getStarts().back()), part.getSteps(),
              setAxes(x.shape(), last, shape.back()));
    return gather(x, broadcast(row, shape), last - 1);
  }
  auto columns = mlir::cast<GatherOp>(op);
  if (static_cast<int64_t>(columns.getAxis()) != last)
    return {};
  auto within = [](Tensor indices, const Size &size) {
    return clamp(cast(withoutRepeats(indices), DType::Int64), 0, size - 1);
  };
  Tensor places = broadcast(within(row, height) * width, shape) +
                  broadcast(within({builder, columns.getIndices()}, width), shape);
  return gather(reshape(x, join({x.shape().drop_back(2), 1, height * width})), places, last);
}

Operation *gridOfIndices(Operation *op) {
  auto reader = mlir::dyn_cast<GatherOp>(op);
  auto grid = reader ? reader.getIndices().getDefiningOp<AddOp>() : AddOp();
  auto isBroadcast = [](Value each) { return bool(each.getDefiningOp<BroadcastOp>()); };
  return grid && grid->hasOneUse() && llvm::all_of(grid->getOperands(), isBroadcast) ? grid
                                                                                     : nullptr;
}

} // namespace benday::fusion
