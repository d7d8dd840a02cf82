// Operators on small numbers that stand for (number - zero point) * scale.

#include "Operators.h"

namespace benday::importing {

/// A scale or zero point, shaped to broadcast against `x`. A vector lies along `axis`, where each
/// of its elements serves `block` of those of `x`, if that is not 0. Null stays null.
static Tensor spreadOver(Tensor x, Tensor parameter, int64_t axis, int64_t block = 0) {
  if (!parameter)
    return parameter;
  if (product(parameter.shape()) == 1)
    return reshape(parameter, {});
  if (block > 0)
    return take(parameter, iota(x.builder(), x.size(axis)) / block, axis);
  return parameter.rank() == 1 ? alongAxis(parameter, axis, x.rank()) : parameter;
}

static Tensor centred(Tensor x, Tensor zeroPoint) {
  Tensor wide = cast(x, x.isFloat() ? DType::Float32 : DType::Int32);
  return zeroPoint ? wide - cast(zeroPoint, wide.dtype()) : wide;
}

static Tensor saturate(Node &n, Tensor real, Tensor zeroPoint, DType dtype,
                       bool saturatesFloats = true) {
  const DTypeInfo &info = infoOf(dtype);
  if (info.bits > (info.kind == 'f' ? 8 : 16))
    refuse("quantizing to ", info.name, " is not supported; use a type of fewer bits");
  Tensor y = cast(real, DType::Float32);
  y = info.kind == 'f' ? y : round(y);
  y = zeroPoint ? y + cast(zeroPoint, y.dtype()) : y;
  if (info.kind == 'f')
    return saturatesFloats ? saturatingCast(n, y, dtype) : cast(y, dtype);
  int64_t count = int64_t(1) << info.bits;
  int64_t least = info.kind == 'i' ? -count / 2 : 0;
  return cast(clamp(y, least, least + count - 1), dtype);
}

static std::pair<Tensor, Tensor> scaleAndZeroPoint(Node &n) {
  int64_t axis = n.attr("axis", 1);
  int64_t block = n.attr("block_size", 0);
  return {spreadOver(n.input(0), n.input(1), axis, block),
          spreadOver(n.input(0), n.optionalInput(2), axis, block)};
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
  auto [scale, zeroPoint] = scaleAndZeroPoint(n);
  DType precision = typeFrom(n, "precision", realTypeOf(scale));
  return saturate(n, cast(n.input(0), precision) / cast(scale, precision), zeroPoint,
                  typeFrom(n, "output_dtype", zeroPoint ? zeroPoint.dtype() : DType::UInt8),
                  n.attr("saturate", 1));
}

static Tensor dequantizeLinear(Node &n) {
  auto [scale, zeroPoint] = scaleAndZeroPoint(n);
  return cast(cast(centred(n.input(0), zeroPoint), DType::Float32) * cast(scale, DType::Float32),
              typeFrom(n, "output_dtype", realTypeOf(scale)));
}

static Tensors dynamicQuantizeLinear(Node &n) {
  Tensor x = n.input(0);
  Ints all = axisRange(0, x.rank());
  Tensor least = min(reduce(Combiner::Min, x, all), 0);
  Tensor range = max(reduce(Combiner::Max, x, all), 0) - least;
  Tensor scale = select(equal(range, 0), 1, range) / 255;
  Tensor zeroPoint = saturate(n, -least / scale, {}, DType::UInt8);
  return {saturate(n, x / scale, zeroPoint, DType::UInt8), scale, zeroPoint};
}

/// Input `index` less the zero point in input `zeroPoint`, which may vary along `axis`.
static Tensor centredInput(Node &n, int64_t index, int64_t zeroPoint, int64_t axis) {
  return centred(n.input(index), spreadOver(n.input(index), n.optionalInput(zeroPoint), axis));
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

/// The product of the first input and input `second`, less their zero points. It runs in float32,
/// which is faster, in parts so short that every partial sum is exact.
static Tensor productOfBytes(Node &n, int64_t second, int64_t firstZero, int64_t secondZero) {
  constexpr int64_t kExactTerms = (1 << 24) / (256 * 256);
  Tensor a = centredInput(n, 0, firstZero, -2), b = centredInput(n, second, secondZero, -1);
  auto isByte = [&](int64_t input) {
    return llvm::is_contained({DType::Int8, DType::UInt8}, n.input(input).dtype());
  };
  if (!isByte(0) || !isByte(second) || a.rank() < 2 || b.rank() < 2 || !a.size(-1).isFixed() ||
      a.size(-1) == 0 || a.size(-1) != b.size(-2))
    return matMul(a, b);
  a = cast(a, DType::Float32);
  b = cast(b, DType::Float32);
  Tensors parts;
  for (int64_t start = 0, depth = a.size(-1).fixed(); start < depth; start += kExactTerms) {
    int64_t count = std::min(kExactTerms, depth - start);
    parts.push_back(
        cast(matMul(narrow(a, -1, start, count), narrow(b, -2, start, count)), DType::Int32));
  }
  return addAll(parts);
}

void addQuantizationOperators(OperatorTable &ops) {
  ops.add("QuantizeLinear", 10, quantizeLinear);
  ops.add("DequantizeLinear", 10, dequantizeLinear);
  ops.add("DynamicQuantizeLinear", 11, dynamicQuantizeLinear);
  for (llvm::StringRef name : {"QuantizeLinear", "DynamicQuantizeLinear", "QLinearMatMul"})
    ops.markWithoutGradient(name);
  ops.add("MatMulInteger", 10, [](Node &n) { return productOfBytes(n, 1, 2, 3); });
  ops.add("ConvInteger", 10,
          [](Node &n) { return convolve(n, centredInput(n, 0, 2, 1), centredInput(n, 1, 3, 0)); });
  ops.add("QLinearMatMul", 10,
          [](Node &n) { return requantize(n, productOfBytes(n, 3, 2, 5), -2, -1); });
  ops.add("QLinearConv", 10, [](Node &n) {
    Tensor sums = convolve(n, centredInput(n, 0, 2, 1), centredInput(n, 3, 5, 0));
    return requantize(n, addChannelBias(sums, n.optionalInput(8)), 1, 1);
  });
}

} // namespace benday::importing
