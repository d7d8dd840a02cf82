#include "FoldedEdge.h"

namespace benday::codegen {

FoldedEdge::FoldedEdge(mlir::ImplicitLocOpBuilder &builder, const LoopNest &nest, const Tile &tile,
                       ArrayRef<TileCell> cells)
    : builder(builder), width(nest.schedule.width), folds(nest.schedule.folds),
      accumulators(nest.accumulators.size()) {
  mlir::Block *body = linalg::GenericOp(nest.reduction).getBody();
  if (folds == 1 || !llvm::all_of(body->getTerminator()->getOperands(),
                                  [](Value sum) { return bool(sum.getDefiningOp<math::FmaOp>()); }))
    return;
  TileEvaluator evaluator(builder, nest, tile);
  for (auto [index, cell] : llvm::enumerate(cells))
    if (evaluator.liveLanes(cell) * folds <= width)
      edge.push_back(index);
}

std::optional<ArrayRef<size_t>> FoldedEdge::groupOf(size_t cell) const {
  const size_t *found = llvm::find(edge, cell);
  if (found == edge.end())
    return std::nullopt;
  return ArrayRef(found, edge.end()).take_front((found - edge.begin()) % folds == 0 ? folds : 0);
}

Value FoldedEdge::fold(ArrayRef<Value> rows) {
  auto *known =
      llvm::find_if(folded, [&](const auto &each) { return ArrayRef(each.first) == rows; });
  if (known != folded.end())
    return known->second;
  int64_t part = width / folds;
  Value result = rows.front();
  for (int64_t row : llvm::seq<int64_t>(1, std::ssize(rows))) {
    if (row > 1 && rows[row] == rows[row - 1])
      continue;
    // Lanes that stay in their places make a blend, which is cheaper than other shuffles.
    int64_t period = rows[row].getDefiningOp<vector::BroadcastOp>() ? width : part;
    Ints picks = axisRange(0, width);
    for (int64_t &lane : llvm::drop_begin(picks, row * part))
      lane = width + lane % period;
    result = builder.create<vector::ShuffleOp>(result, rows[row], picks);
  }
  return folded.emplace_back(rows, result).second;
}

void FoldedEdge::unfold(llvm::MutableArrayRef<Value> sums) {
  for (int64_t index : llvm::seq(std::ssize(edge))) {
    int64_t row = index % folds, part = width / folds;
    Ints picks = llvm::map_to_vector(llvm::seq(width),
                                     [&](int64_t lane) { return row * part + lane % part; });
    for (size_t sum : llvm::seq(row == 0 ? 0 : accumulators)) {
      Value all = sums[edge[index - row] * accumulators + sum];
      sums[edge[index] * accumulators + sum] = builder.create<vector::ShuffleOp>(all, all, picks);
    }
  }
}

} // namespace benday::codegen
