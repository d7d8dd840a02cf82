#pragma once

#include "benday/Support/Array.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "benday/Dialect/Dialect.h.inc"
#include "benday/Dialect/Enums.h.inc"
#define GET_OP_CLASSES
#include "benday/Dialect/Ops.h.inc"

namespace benday {

using mlir::ArrayRef;
using mlir::Operation;
using mlir::SmallVector;
using mlir::Value;

/// Axes, sizes or strides.
using Ints = SmallVector<int64_t>;
using IntsRef = ArrayRef<int64_t>;

static_assert(kExtent == mlir::ShapedType::kDynamic);

/// On a module with `?` in it: the largest extent that a call may have.
inline constexpr llvm::StringLiteral kExtentBoundAttr = "benday.extent_bound";
/// On a function's arguments and results: the tensor's name in the model.
inline constexpr llvm::StringLiteral kNameAttr = "benday.name";

mlir::Type typeOf(DType dtype, mlir::MLIRContext *context);
DType dtypeOf(mlir::Type elementType);

inline IntsRef shapeOf(Value value) {
  return mlir::cast<mlir::ShapedType>(value.getType()).getShape();
}
inline mlir::Type elementTypeOf(Value value) {
  return mlir::cast<mlir::ShapedType>(value.getType()).getElementType();
}

inline bool isElementwise(Operation *op) { return op->hasTrait<mlir::OpTrait::Elementwise>(); }
/// Whether `op`, which may be null, is a view that leaves out no element of its operand.
inline bool isWholeView(Operation *op) {
  return mlir::isa_and_present<ReshapeOp, TransposeOp, BroadcastOp>(op);
}
inline bool isView(Operation *op) {
  return isWholeView(op) || mlir::isa<SliceOp, SubsampleOp, WindowOp>(op);
}

/// The largest extent that a call of `module` may have, or 1 if it has no `?`.
int64_t extentBoundOf(mlir::ModuleOp module);

/// The one value that fills `value`, if it is a constant seen through views; otherwise null.
mlir::TypedAttr splatOf(Value value);

} // namespace benday
