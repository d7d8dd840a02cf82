// What the elementwise ops compute, in arith and math. Kernels are built from this and constants
// are folded through it, so folding equals running.
#pragma once

#include "benday/Dialect/Ops.h"
#include "benday/Dialect/Upstream.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace benday {

/// The type that an element has in a register: signless, and float32 for any narrower float.
mlir::Type computeTypeOf(mlir::Type element);
/// The type that it has in memory: signless, at least a byte, and mere bits for the floats that
/// CPUs lack.
mlir::Type storageTypeOf(mlir::Type element);

Value toComputeType(mlir::ImplicitLocOpBuilder &builder, Value stored, mlir::Type element);
Value toStorageType(mlir::ImplicitLocOpBuilder &builder, Value computed, mlir::Type element);

/// An element of a constant, in its compute type.
Value buildScalarConstant(mlir::ImplicitLocOpBuilder &builder, mlir::TypedAttr element);

/// One element of the elementwise `op`, from one element of each operand.
Value buildScalar(mlir::ImplicitLocOpBuilder &builder, Operation *op, mlir::ValueRange operands);

/// What `benday.dot` gives, in plain arithmetic, for two words or two vectors of them.
Value buildDot(mlir::ImplicitLocOpBuilder &builder, Value a, Value b, int64_t terms,
               bool isUnsigned);
Value buildDotOfBfloats(mlir::ImplicitLocOpBuilder &builder, Value a, Value b);

Value buildCombiner(mlir::ImplicitLocOpBuilder &builder, Combiner combiner, mlir::Type element,
                    Value sofar, Value next);
/// The value that `combiner` starts from, which for `max` is the lowest of the type.
mlir::TypedAttr identityOf(Combiner combiner, mlir::Type element);

} // namespace benday
