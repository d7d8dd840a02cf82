// Conversions between element types.

#include "Operators.h"

namespace benday::importing {

static Tensor atLeastFloat(Tensor x) {
  return x.isFloat() ? atLeastFloat32(x) : cast(x, DType::Float32);
}

Tensor saturatingCast(const Node &node, Tensor x, DType dtype) {
  auto type = mlir::dyn_cast<mlir::FloatType>(typeOf(dtype, x.builder().getContext()));
  if (!type || type.getWidth() != 8 || x.dtype() == dtype)
    return cast(x, dtype);
  double largest = llvm::APFloat::getLargest(type.getFloatSemantics()).convertToDouble();
  Tensor wide = atLeastFloat(x), bounded = clamp(wide, -largest, largest);
  // Before opset 24, infinity becomes NaN in the types that have a single zero.
  if (node.opset() < 24 && mlir::isa<mlir::Float8E4M3FNUZType, mlir::Float8E5M2FNUZType>(type))
    bounded = select(abs(wide) < std::numeric_limits<double>::infinity(), bounded, wide);
  return cast(bounded, dtype);
}

Tensor widenedForAccuracy(Tensor x) {
  if (!x.isFloat() || x.dtype() == DType::Float64 || x.value().getDefiningOp<ConstantOp>())
    return cast(x, DType::Float64);
  Builder &builder = x.builder();
  Value single = atLeastFloat32(x).value();
  return {builder, builder.create<CastOp>(tensorType(x.shape(), builder.getF64Type()), single,
                                          /*lazy=*/true)};
}

Tensor nearestInteger(Tensor x, DType dtype) {
  Tensor least = identity(x.builder(), dtype, Combiner::Max);
  Tensor most = identity(x.builder(), dtype, Combiner::Min);
  // The bounds are chosen as integers, since a float may not hold them.
  return select(x <= cast(least, x.dtype()), least,
                select(x >= cast(most, x.dtype()), most, cast(round(x), dtype)));
}

/// The type that is all exponent. Its codes are those of float32's exponent, but for 0.
static Tensor toPowerOfTwo(Tensor x, int64_t roundingBias, bool saturates) {
  constexpr int64_t kLeast = 0x00400000, kLargest = 0x7F000000, kNaNCode = 255;
  Tensor bits = bitcast(cast(x, DType::Float32), DType::UInt32) & INT32_MAX;
  Tensor code = select(bits <= kLeast, 0, (min(bits, kLargest) + roundingBias) >> 23);
  Tensor isLost = saturates ? isNaN(x) : (bits < kLeast) | (bits > kLargest);
  return bitcast(cast(select(isLost, kNaNCode, code), DType::UInt8), DType::Float8E8M0);
}

static Tensor castTo(Node &n, DType dtype) {
  bool saturates = n.attr("saturate", 1);
  auto bias =
      n.choice<int64_t>("round_mode", {{"up", 0x7FFFFF}, {"nearest", 0x400000}, {"down", 0}});
  if (dtype == DType::Float8E8M0)
    return toPowerOfTwo(n.input(0), bias, saturates);
  return saturates ? saturatingCast(n, n.input(0), dtype) : cast(n.input(0), dtype);
}

void addCastOperators(OperatorTable &ops) {
  ops.add("Cast", 6, [](Node &n) { return castTo(n, dtypeFromOnnx(n.attr<int64_t>("to"))); });
  ops.add("CastLike", 15, [](Node &n) { return castTo(n, n.input(1).dtype()); });
  ops.add("BitCast", 26,
          [](Node &n) { return bitcast(n.input(0), dtypeFromOnnx(n.attr<int64_t>("to"))); });
  ops.markWithoutGradient("BitCast");
}

} // namespace benday::importing
