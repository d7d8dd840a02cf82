#include "benday/Dialect/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"

#include "benday/Dialect/Dialect.cpp.inc"
#include "benday/Dialect/Enums.cpp.inc"
#define GET_OP_CLASSES
#include "benday/Dialect/Ops.cpp.inc"

namespace benday {

void BendayDialect::initialize() {
  // Elementwise ops fold through their meaning in these two.
  getContext()->loadDialect<mlir::arith::ArithDialect, mlir::math::MathDialect>();
  addOperations<
#define GET_OP_LIST
#include "benday/Dialect/Ops.cpp.inc"
      >();
}

int64_t ScanOp::getLength() { return getOuterShape().front(); }

IntsRef ScanOp::getOuterShape() {
  return shapeOf(getSequences().front()).take_front(getLengths() && !getStarts() ? 2 : 1);
}

mlir::RankedTensorType ScanOp::getStepType(Value sequence) {
  Ints shape(getLengths() ? 1 : 0, kExtent);
  llvm::append_range(shape, shapeOf(sequence).drop_front(getOuterShape().size()));
  return mlir::RankedTensorType::get(shape, elementTypeOf(sequence));
}

mlir::RankedTensorType ScanOp::getSequenceType(Value step) {
  Ints shape(getOuterShape());
  llvm::append_range(shape, shapeOf(step).drop_front(getLengths() ? 1 : 0));
  return mlir::RankedTensorType::get(shape, elementTypeOf(step));
}

bool ScanOp::hasRows(size_t index) {
  return getLengths() && shapeOf(getBody()->getArgument(index)).take_front() == IntsRef(kExtent);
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
  mlir::Builder builder(context);
  const DTypeInfo &info = infoOf(dtype);
  switch (info.kind) {
  case 'b':
    return builder.getI1Type();
  case 'i':
    return builder.getIntegerType(8 * info.bytes);
  case 'u':
    return builder.getIntegerType(8 * info.bytes, /*isSigned=*/false);
  default:
    if (dtype == DType::Float16)
      return builder.getF16Type();
    return dtype == DType::Float32 ? builder.getF32Type() : builder.getF64Type();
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
