#include "benday/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"

#include "benday/Dialect/Dialect.cpp.inc"
#include "benday/Dialect/Enums.cpp.inc"
namespace benday {

/// The value's type is written only where it is not the state's.
static mlir::ParseResult parseUpdateTypes(mlir::AsmParser &parser, mlir::Type &state,
                                          mlir::Type &value) {
  if (parser.parseType(state))
    return mlir::failure();
  value = state;
  return parser.parseOptionalComma() ? mlir::ParseResult(mlir::success()) : parser.parseType(value);
}

static void printUpdateTypes(mlir::AsmPrinter &printer, Operation *, mlir::Type state,
                             mlir::Type value) {
  printer << state;
  if (value != state)
    printer << ", " << value;
}

} // namespace benday

#define GET_ATTRDEF_CLASSES
#include "benday/Dialect/Attributes.cpp.inc"
#define GET_OP_CLASSES
#include "benday/Dialect/Ops.cpp.inc"

namespace benday {

void BendayDialect::initialize() {
  // Elementwise ops fold through their meaning in these two.
  getContext()->loadDialect<mlir::arith::ArithDialect, mlir::math::MathDialect>();
  addAttributes<SizesAttr>();
  addOperations<
#define GET_OP_LIST
#include "benday/Dialect/Ops.cpp.inc"
      >();
}

mlir::LogicalResult BendayDialect::verifyOperationAttribute(Operation *op,
                                                            mlir::NamedAttribute attribute) {
  if (attribute.getName() != kExtentBoundAttr)
    return mlir::success();
  auto bound = mlir::dyn_cast<mlir::IntegerAttr>(attribute.getValue());
  if (!mlir::isa<mlir::ModuleOp>(op) || !bound || !bound.getType().isSignlessInteger(64) ||
      bound.getInt() < 1)
    return op->emitError() << kExtentBoundAttr << " should be a positive i64, on a module";
  return mlir::success();
}

Size ScanOp::getLength() { return getOuterShape().front(); }

Size ScanOp::getLiveRows() {
  // Text may spell it as a plain `?`.
  if (!getRegion().empty() && getBody()->getNumArguments() > 0 &&
      shapeOf(getBody()->getArguments().back()).take_front() == plainExtent())
    return plainExtent();
  return loopSymbol("rows", shapeOf(getLengths()).front());
}

Sizes ScanOp::getOuterShape() {
  return shapeOf(getSequences().front()).take_front(getLengths() && !getStarts() ? 2 : 1);
}

mlir::RankedTensorType ScanOp::getStepType(Value sequence) {
  Sizes shape = getLengths() ? Sizes(getLiveRows()) : Sizes();
  llvm::append_range(shape, shapeOf(sequence).drop_front(getOuterShape().size()));
  return tensorType(shape, elementTypeOf(sequence));
}

mlir::RankedTensorType ScanOp::getSequenceType(Value step) {
  Sizes shape = getOuterShape();
  llvm::append_range(shape, shapeOf(step).drop_front(getLengths() ? 1 : 0));
  return tensorType(shape, elementTypeOf(step));
}

bool ScanOp::hasRows(size_t index) {
  return getLengths() && shapeOf(getBody()->getArgument(index)).take_front() == getLiveRows();
}

ScanOp ScanOp::rebuild(mlir::ValueRange states, mlir::ValueRange sequences) {
  SmallVector<mlir::Type> types(states.getTypes());
  for (Value step : getBody()->getTerminator()->getOperands().drop_front(types.size()))
    types.push_back(getSequenceType(step));
  auto op = mlir::OpBuilder(*this).create<ScanOp>(getLoc(), types, states, sequences, getLengths(),
                                                  getStarts(), getReverse());
  op.getRegion().takeBody(getRegion());
  return op;
}

mlir::Type typeOf(DType dtype, mlir::MLIRContext *context) {
  switch (dtype) {
  case DType::Bool:
    return mlir::IntegerType::get(context, 1);
  case DType::Float64:
    return mlir::Float64Type::get(context);
  case DType::Float32:
    return mlir::Float32Type::get(context);
  case DType::Float16:
    return mlir::Float16Type::get(context);
  case DType::BFloat16:
    return mlir::BFloat16Type::get(context);
  case DType::Float8E4M3FN:
    return mlir::Float8E4M3FNType::get(context);
  case DType::Float8E4M3FNUZ:
    return mlir::Float8E4M3FNUZType::get(context);
  case DType::Float8E5M2:
    return mlir::Float8E5M2Type::get(context);
  case DType::Float8E5M2FNUZ:
    return mlir::Float8E5M2FNUZType::get(context);
  case DType::Float8E8M0:
    return mlir::Float8E8M0FNUType::get(context);
  case DType::Float4E2M1:
    return mlir::Float4E2M1FNType::get(context);
  default:
    const DTypeInfo &info = infoOf(dtype);
    return mlir::IntegerType::get(context, info.bits,
                                  info.kind == 'u' ? mlir::IntegerType::Unsigned
                                                   : mlir::IntegerType::Signless);
  }
}

DType dtypeOf(mlir::Type elementType) {
  for (const DTypeInfo &info : allDTypes())
    if (typeOf(info.dtype, elementType.getContext()) == elementType)
      return info.dtype;
  llvm_unreachable("the verifier admits no other element type");
}

mlir::TypedAttr splatOf(Value value) {
  Operation *op = value.getDefiningOp();
  while (op && isView(op))
    op = op->getOperand(0).getDefiningOp();
  auto constant = mlir::dyn_cast_or_null<ConstantOp>(op);
  if (!constant || !constant.getValue().isSplat() || constant.getValue().empty())
    return {};
  return mlir::cast<mlir::TypedAttr>(constant.getValue().getSplatValue<mlir::Attribute>());
}

} // namespace benday
