// The floats that CPUs lack: bfloat16, and those of 8 and 4 bits. Their codes are integers.
#pragma once

#include "benday/Dialect/Ops.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace benday::dialect {

bool isCodedFloat(mlir::Type element);

/// The float32 that `code` stands for.
Value decodeFloat(mlir::ImplicitLocOpBuilder &builder, Value code, mlir::Type element);

/// The code nearest to the float32 `x`, with ties to even. What is too large becomes infinity if
/// the type has it, else NaN if it has that, else the largest value. A type that is all exponent
/// rounds down.
Value encodeFloat(mlir::ImplicitLocOpBuilder &builder, Value x, mlir::Type element);

} // namespace benday::dialect
