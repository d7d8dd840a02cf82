#include "Activations.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace benday::fusion {

Value originOf(Value value) {
  for (Operation *op; (op = value.getDefiningOp()) && (isView(op) || mlir::isa<PadOp>(op));)
    value = op->getOperand(0);
  return value;
}

/// Whether `op` only places the elements of its operands. A history that is joined with new steps
/// does not count, since it may be a ring.
static bool onlyPlaces(Operation *op) {
  if (mlir::isa<ConcatOp>(op))
    return llvm::all_of(op->getOperands(),
                        [](Value part) { return originOf(part).getDefiningOp<QuantizeOp>(); });
  return isView(op) || mlir::isa<PadOp>(op);
}

Tensor convertAtOrigin(Tensor x, llvm::function_ref<Tensor(Tensor)> convert) {
  Builder &builder = x.builder();
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(x.value());
  Operation *op = x.value().getDefiningOp();
  if (!op || !onlyPlaces(op))
    return convert(x);
  Tensors operands = tensorsOf(builder, op->getOperands());
  for (Tensor &operand : operands)
    operand = convertAtOrigin(operand, convert);
  auto type = tensorType(x.shape(), elementTypeOf(operands.front().value()));
  return {builder, mlir::clone(builder, op, type, valuesOf(operands))->getResult(0)};
}

/// Signed bytes plus 128, or unsigned ones less 128.
static Tensor flipped(Tensor bytes) {
  if (auto op = bytes.value().getDefiningOp<QuantizeOp>()) {
    Tensors operands = tensorsOf(bytes.builder(), op.getOperands());
    return quantize(operands[0], operands[1], convertAtOrigin(operands[2], flipped));
  }
  bool isSigned = bytes.dtype() == DType::Int8;
  return cast(cast(bytes, DType::Int32) + (isSigned ? 128 : -128),
              isSigned ? DType::UInt8 : DType::Int8);
}

static Narrow convertAtOrigin(const Narrow &x, llvm::function_ref<Tensor(Tensor)> convert) {
  return {convertAtOrigin(x.values, convert), x.scale, convertAtOrigin(x.zero, convert)};
}

Narrow asBytes(Narrow x, bool isSigned) {
  DType wanted = isSigned ? DType::Int8 : DType::UInt8;
  if (x.values.dtype() == wanted)
    return x;
  return convertAtOrigin(x, [&](Tensor each) {
    each = cast(each, infoOf(each.dtype()).kind == 'i' ? DType::Int8 : DType::UInt8);
    return each.dtype() == wanted ? each : flipped(each);
  });
}

Narrow ActivationTypes::convert(const Narrow &x) {
  converted.insert(originOf(x.values.value()));
  Narrow bytes = asBytes(x, unit.activations == DotUnit::Activations::SignedBytes);
  if (unit.activations != DotUnit::Activations::Shorts)
    return bytes;
  return convertAtOrigin(bytes, [](Tensor each) { return cast(each, DType::Int16); });
}

bool ActivationTypes::isConverted(const Narrow &x) const {
  return converted.contains(originOf(x.values.value()));
}

} // namespace benday::fusion
