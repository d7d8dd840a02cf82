#pragma once

#include "benday/Support/Array.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TensorEncoding.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "benday/Dialect/Dialect.h.inc"
#include "benday/Dialect/Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "benday/Dialect/Attributes.h.inc"
#define GET_OP_CLASSES
#include "benday/Dialect/Ops.h.inc"

namespace benday {

using mlir::ArrayRef;
using mlir::Operation;
using mlir::SmallVector;
using mlir::Value;

/// Axes, counts or strides.
using Ints = SmallVector<int64_t>;
using IntsRef = ArrayRef<int64_t>;

/// On a module: the bound of a `?` that has no formula.
inline constexpr llvm::StringLiteral kExtentBoundAttr = "benday.extent_bound";
/// On a function's arguments and results: the tensor's name in the model.
inline constexpr llvm::StringLiteral kNameAttr = "benday.name";

/// On the scan of a recurrent layer in a stream: a text that tells the layer from all others.
inline constexpr llvm::StringLiteral kRecurrentAttr = "benday.recurrent";
/// On the function of a stream that lags: its `Signature::delay`.
inline constexpr llvm::StringLiteral kDelayAttr = "benday.delay";

mlir::Type typeOf(DType dtype, mlir::MLIRContext *context);
DType dtypeOf(mlir::Type elementType);

mlir::RankedTensorType tensorType(const Sizes &shape, mlir::Type element);
Sizes sizesIn(mlir::Type tensor);
inline Sizes shapeOf(Value value) { return sizesIn(value.getType()); }
inline int64_t rankOf(Value value) {
  return mlir::cast<mlir::ShapedType>(value.getType()).getRank();
}
inline mlir::Type elementTypeOf(Value value) {
  return mlir::cast<mlir::ShapedType>(value.getType()).getElementType();
}

inline bool isElementwise(Operation *op) { return op->hasTrait<mlir::OpTrait::Elementwise>(); }
/// Whether a sum of `op`, which may be null, is a sum of products.
inline bool isProduct(Operation *op) { return mlir::isa_and_present<MulOp, DotOp>(op); }
/// Whether `op`, which may be null, is a view that leaves out no element of its operand.
inline bool isWholeView(Operation *op) {
  return mlir::isa_and_present<ReshapeOp, TransposeOp, BroadcastOp>(op);
}
inline bool isView(Operation *op) {
  return isWholeView(op) || mlir::isa<SliceOp, SubsampleOp, WindowOp>(op);
}

/// What a `?` without a formula stands for.
Size plainExtent();
/// A symbol that a loop defines, and that is at most `limit`.
Size loopSymbol(const std::string &name, const Size &limit);
/// The sizes in the types of `op`'s results, or of a function's arguments, and in its attributes.
Sizes sizesUsedBy(Operation *op);
/// The symbols that a call of `function` must give, those of its arguments first, and then those
/// that its data decides.
std::vector<Symbol> symbolsOf(Operation *function);
/// The symbols of each `benday.size` that `op` is or holds.
std::vector<Symbol> symbolsDefinedIn(Operation *op);

/// The text of `SizesAttr` within its brackets.
mlir::ParseResult parseSizes(mlir::AsmParser &parser, Sizes &sizes);
void printSizes(mlir::AsmPrinter &printer, const Sizes &sizes);
/// For the formats of ops: the same in square brackets, and a single size.
mlir::ParseResult parseSizeList(mlir::AsmParser &parser, SizesAttr &attribute);
void printSizeList(mlir::AsmPrinter &printer, Operation *op, SizesAttr attribute);
mlir::ParseResult parseOneSize(mlir::AsmParser &parser, SizesAttr &attribute);
void printOneSize(mlir::AsmPrinter &printer, Operation *op, SizesAttr attribute);
// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks it up.
llvm::hash_code hash_value(const Sizes &sizes);

/// The constraint of `benday.dot`, which `plan.add_dot` shares.
mlir::LogicalResult verifyDot(Operation *op, uint64_t terms, Value lhs, Value rhs);

/// The one value that fills `value`, if it is a constant seen through views; otherwise null.
mlir::TypedAttr splatOf(Value value);

} // namespace benday
