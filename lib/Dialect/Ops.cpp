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

int64_t ScanOp::getLength() { return shapeOf(getSequences().front()).front(); }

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
