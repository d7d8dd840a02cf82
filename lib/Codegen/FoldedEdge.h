#pragma once

#include "TileEvaluator.h"

namespace benday::codegen {

/// The last vector of a row of products, where it is at most half full. Several rows then share one
/// multiply-add, and the blends that join their factors run on other ports.
///
/// Of 36 columns, a vector of 16 holds the last 4. Folded four times, it holds those of four rows:
/// [x0 x0 x0 x0 x1 x1 x1 x1 ...] times [w0 w1 w2 w3 w0 w1 w2 w3 ...].
class FoldedEdge {
public:
  /// `cells` are those of the results of `tile`.
  FoldedEdge(mlir::ImplicitLocOpBuilder &builder, const LoopNest &nest, const Tile &tile,
             ArrayRef<TileCell> cells);

  /// The cells whose sums `cell` holds: itself and the next few, or none if it is one of those.
  /// Nothing if it is not at the edge.
  std::optional<ArrayRef<size_t>> groupOf(size_t cell) const;
  /// One vector with the live lanes of each of a factor's `rows`.
  Value fold(ArrayRef<Value> rows);
  /// Gives each cell its own sums again. They lie by cell, and then by accumulator.
  void unfold(llvm::MutableArrayRef<Value> sums);

private:
  mlir::ImplicitLocOpBuilder &builder;
  int64_t width, folds;
  size_t accumulators;
  SmallVector<size_t> edge;
  SmallVector<std::pair<SmallVector<Value, 4>, Value>> folded;
};

} // namespace benday::codegen
