#pragma once

#include "TileEvaluator.h"

namespace benday::codegen {

/// In one step of a reduction: asks for the memory of later steps that the CPU would not foresee.
void prefetchTerms(mlir::ImplicitLocOpBuilder &builder, const LoopNest &nest, const Tile &tile);

/// Before a tile: asks for the results of a later one, and for the inputs beside them.
void prefetchResults(mlir::ImplicitLocOpBuilder &builder, const LoopNest &nest, const Tile &tile);

} // namespace benday::codegen
