// Operators on small numbers that stand for (number - zero point) * scale.

#include "Quantization.h"

#include "Operators.h"

namespace benday::importing {

/// A scale or zero point, shaped to broadcast against `x`. A vector lies along `axis`. Null stays
/// null.
static Tensor spreadOver(Tensor x, Tensor parameter, int64_t axis) {
  if (!parameter)
    return parameter;
  if (product(parameter.shape()) == 1)
    return reshape(parameter, {});
  return parameter.rank() == 1 ? alongAxis(parameter, axis, x.rank()) : parameter;
}

using Conversion = llvm::function_ref<Tensor(Tensor x, Tensor scale, Tensor zeroPoint)>;

/// Runs `convert` with parameters that broadcast. Blocks become an axis of their own for that.
static Tensor convertWith(Conversion convert, Tensor x, Tensor scale, Tensor zeroPoint,
                          int64_t axis, int64_t block) {
  if (block <= 0 || product(scale.shape()) == 1)
    return convert(x, spreadOver(x, scale, axis), spreadOver(x, zeroPoint, axis));
  axis = normalizeAxis(axis, x.rank());
  Size length = x.size(axis);
  block = std::min(block, std::max<int64_t>(length.most(), 1));
  Sizes blocks = setAxes(x.shape(), axis, ceilDiv(length, block)), none(x.rank(), 0);
  if (Size missing = blocks[axis] * block - length; missing != 0)
    x = pad(x, 0, none, setAxes(none, axis, missing));
  auto perBlock = [&](Tensor parameter, llvm::StringRef what) {
    return parameter ? unsqueeze(withShape(parameter, blocks, what), axis + 1) : parameter;
  };
  Sizes split = blocks;
  split.insert(split.begin() + axis + 1, block);
  Tensor y = convert(reshape(x, split), perBlock(scale, "the scale of the blocks"),
                     perBlock(zeroPoint, "the zero point of the blocks"));
  return narrow(reshape(y, x.shape()), axis, 0, length);
}

static Tensor centred(Tensor x, Tensor zeroPoint) {
  Tensor wide = cast(x, x.isFloat() ? DType::Float32 : DType::Int32);
  return zeroPoint ? wide - cast(zeroPoint, wide.dtype()) : wide;
}

static Tensor zeroOf(DType dtype, Tensor zeroPoint, Builder &builder) {
  return zeroPoint ? cast(zeroPoint, dtype) : full(builder, dtype, {}, 0);
}

static Tensor toReal(Tensor x, Tensor scale, Tensor zeroPoint) {
  scale = cast(scale, DType::Float32);
  if (x.isFloat())
    return centred(x, zeroPoint) * scale;
  if (zeroPoint && zeroPoint.dtype() != x.dtype())
    x = cast(x, DType::Int32);
  return dequantize(x, scale, zeroOf(x.dtype(), zeroPoint, x.builder()));
}

static void requireFewBits(DType dtype) {
  const DTypeInfo &info = infoOf(dtype);
  if (info.bits > (info.kind == 'f' ? 8 : 16) || dtype == DType::Bool)
    refuse("quantizing to ", info.name, " is not supported; use a type of fewer bits");
}

static Tensor toIntegers(Tensor x, const Operand &scale, Tensor zeroPoint, DType dtype) {
  requireFewBits(dtype);
  return quantize(cast(x, DType::Float32), scale, zeroOf(dtype, zeroPoint, x.builder()));
}

/// Rounds `steps`, which is in units of the scale.
static Tensor saturate(Node &n, Tensor steps, Tensor zeroPoint, DType dtype,
                       bool saturatesFloats = true) {
  if (infoOf(dtype).kind != 'f')
    return toIntegers(steps, 1, zeroPoint, dtype);
  requireFewBits(dtype);
  Tensor y = cast(steps, DType::Float32);
  y = zeroPoint ? y + cast(zeroPoint, y.dtype()) : y;
  return saturatesFloats ? saturatingCast(n, y, dtype) : cast(y, dtype);
}

Tensor dequantized(Tensor x, Tensor scale, Tensor zeroPoint, int64_t axis, int64_t block) {
  return convertWith(toReal, x, scale, zeroPoint, axis, block);
}

Tensor quantized(Tensor x, Tensor scale, Tensor zeroPoint, DType dtype) {
  return toIntegers(x, cast(spreadOver(x, scale, 1), DType::Float32), spreadOver(x, zeroPoint, 1),
                    dtype);
}

Tensor zeroPointInput(Node &n, int64_t index) {
  return n.hasInput(index) ? n.splatIfUniform(n.input(index)) : Tensor();
}

Tensor dequantizedInput(Node &n, int64_t index, int64_t axis) {
  return dequantized(n.input(index), n.input(index + 1), zeroPointInput(n, index + 2), axis);
}

Tensor quantizedAs(Node &n, Tensor real, int64_t scaleIndex, DType dtype) {
  return quantized(real, n.input(scaleIndex), n.optionalInput(scaleIndex + 1), dtype);
}

Tensors quantizeDynamically(Tensor x, IntsRef axes) {
  Tensor least = min(reduce(Combiner::Min, x, axes), 0);
  Tensor range = max(reduce(Combiner::Max, x, axes), 0) - least;
  Tensor scale = select(equal(range, 0), 1, range) / 255, step = cast(scale, DType::Float32);
  Tensor zeroPoint = unsqueeze(toIntegers(-least, step, {}, DType::UInt8), axes);
  return {toIntegers(x, unsqueeze(step, axes), zeroPoint, DType::UInt8), unsqueeze(scale, axes),
          zeroPoint};
}

Tensors quantizeDynamically(Tensor x) {
  Tensors parts = quantizeDynamically(x, axisRange(0, x.rank()));
  return {parts[0], reshape(parts[1], {}), reshape(parts[2], {})};
}

static DType typeFrom(Node &n, llvm::StringRef attribute, DType fallback) {
  int64_t code = n.attr(attribute, 0);
  return code == 0 ? fallback : dtypeFromOnnx(code);
}

/// The type of the real numbers that go with a scale.
static DType realTypeOf(Tensor scale) {
  return scale.isFloat() && infoOf(scale.dtype()).bits > 8 ? scale.dtype() : DType::Float32;
}

static Tensor quantizeLinear(Node &n) {
  DType precision = typeFrom(n, "precision", realTypeOf(n.input(1)));
  DType dtype = typeFrom(n, "output_dtype", n.hasInput(2) ? n.input(2).dtype() : DType::UInt8);
  bool saturatesFloats = n.attr("saturate", 1);
  auto convert = [&](Tensor x, Tensor scale, Tensor zeroPoint) {
    if (precision == DType::Float32 && infoOf(dtype).kind != 'f')
      return toIntegers(x, cast(scale, precision), zeroPoint, dtype);
    return saturate(n, cast(x, precision) / cast(scale, precision), zeroPoint, dtype,
                    saturatesFloats);
  };
  return convertWith(convert, n.input(0), n.input(1), n.optionalInput(2), n.attr("axis", 1),
                     n.attr("block_size", 0));
}

static Tensor dequantizeLinear(Node &n) {
  Tensor real = dequantized(n.input(0), n.input(1), zeroPointInput(n, 2), n.attr("axis", 1),
                            n.attr("block_size", 0));
  return castLazily(real, typeFrom(n, "output_dtype", realTypeOf(n.input(1))));
}

/// Input `index` less the zero point in input `zeroPoint`, which may vary along `axis`.
static Tensor centredInput(Node &n, int64_t index, int64_t zeroPoint, int64_t axis) {
  return centred(n.input(index), spreadOver(n.input(index), zeroPointInput(n, zeroPoint), axis));
}

/// The result of a QLinear operator, whose two input scales may vary along these axes of `sums`.
static Tensor requantize(Node &n, Tensor sums, int64_t firstAxis, int64_t secondAxis) {
  auto scale = [&](int64_t index, int64_t axis) {
    return cast(spreadOver(sums, n.input(index), axis), DType::Float32);
  };
  Tensor factor = scale(1, firstAxis) * scale(4, secondAxis);
  factor = factor / scale(6, firstAxis);
  return saturate(n, cast(sums, DType::Float32) * factor, spreadOver(sums, n.input(7), firstAxis),
                  n.input(7).dtype());
}

void addQuantizationOperators(OperatorTable &ops) {
  ops.add("QuantizeLinear", 10, quantizeLinear);
  ops.add("DequantizeLinear", 10, dequantizeLinear);
  ops.add("DynamicQuantizeLinear", 11, [](Node &n) { return quantizeDynamically(n.input(0)); });
  for (llvm::StringRef name : {"QuantizeLinear", "DynamicQuantizeLinear", "QLinearMatMul"})
    ops.markWithoutGradient(name);
  ops.add("MatMulInteger", 10,
          [](Node &n) { return matMul(centredInput(n, 0, 2, -2), centredInput(n, 1, 3, -1)); });
  ops.add("ConvInteger", 10,
          [](Node &n) { return convolve(n, centredInput(n, 0, 2, 1), centredInput(n, 1, 3, 0)); });
  ops.add("QLinearMatMul", 10, [](Node &n) {
    return requantize(n, matMul(centredInput(n, 0, 2, -2), centredInput(n, 3, 5, -1)), -2, -1);
  });
  ops.add("QLinearConv", 10, [](Node &n) {
    Tensor sums = convolve(n, centredInput(n, 0, 2, 1), centredInput(n, 3, 5, 0));
    return requantize(n, addChannelBias(sums, n.optionalInput(8)), 1, 1);
  });
}

} // namespace benday::importing
