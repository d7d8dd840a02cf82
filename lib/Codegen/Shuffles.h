// Moves elements between the vectors of a tile, so that memory sees whole runs of them.
#pragma once

#include "LoopNest.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace benday::codegen {

/// Transposes each square of n lanes in n vectors, where n is a power of two.
void transposeSquares(mlir::ImplicitLocOpBuilder &builder, llvm::MutableArrayRef<Value> vectors);

/// As many vectors, which have the first lane of each, then the second of each, and so on.
SmallVector<Value> interleave(mlir::ImplicitLocOpBuilder &builder, ArrayRef<Value> vectors);

} // namespace benday::codegen
