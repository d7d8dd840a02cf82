// The ops of Tensor.h on quantised numbers.

#include "Create.h"

namespace benday {

using namespace dialect;

template <typename Op>
static Tensor convert(Tensor x, const Operand &scale, Tensor zero, DType result) {
  Builder &builder = x.builder();
  Tensor factor = scale.resolve(builder, DType::Float32);
  Sizes shape = jointShape(jointShape(x.shape(), factor.shape()), zero.shape());
  Tensors operands{broadcast(x, shape), broadcast(factor, shape), broadcast(zero, shape)};
  return folded(builder, builder.create<Op>(tensorType(shape, typeOf(result, builder.getContext())),
                                            valuesOf(operands)));
}

Tensor quantize(Tensor x, const Operand &scale, Tensor zero) {
  return convert<QuantizeOp>(x, scale, zero, zero.dtype());
}

Tensor dequantize(Tensor x, const Operand &scale, Tensor zero) {
  requireSameType(x, zero);
  return convert<DequantizeOp>(x, scale, zero, DType::Float32);
}

Tensor words(Tensor x, int64_t count) {
  Builder &builder = x.builder();
  Sizes shape = setAxes(x.shape(), x.rank() - 1, ceilDiv(x.size(-1), count)), none(x.rank(), 0);
  if (Size missing = shape.back() * count - x.size(-1); !x.size(-1).isFixed() && missing != 0)
    x = pad(x, 0, none, setAxes(none, x.rank() - 1, missing));
  mlir::Type word = builder.getIntegerType(count * infoOf(x.dtype()).bits);
  return {builder, builder.create<WordsOp>(tensorType(shape, word), x.value())};
}

static Tensor dotTo(mlir::Type result, Tensor a, Tensor b, int64_t terms, bool isUnsigned) {
  Builder &builder = a.builder();
  Sizes shape = jointShape(a.shape(), b.shape());
  a = broadcast(a, shape);
  b = broadcast(b, shape);
  return folded(builder, builder.create<DotOp>(tensorType(shape, result), terms, isUnsigned,
                                               a.value(), b.value()));
}

Tensor dot(Tensor a, Tensor b, int64_t terms, bool isUnsigned) {
  return dotTo(a.builder().getI32Type(), a, b, terms, isUnsigned);
}

Tensor dotOfBfloats(Tensor a, Tensor b) {
  return dotTo(a.builder().getF32Type(), a, b, 2, /*isUnsigned=*/false);
}

} // namespace benday
