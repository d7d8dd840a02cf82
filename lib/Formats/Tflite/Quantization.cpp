#include "Quantization.h"

#include "../GraphWriter.h"
#include "Axes.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace benday::formats::tflite {

std::int64_t Quantization::zeroPoint() const {
  if (!llvm::all_equal(zeroPoints))
    refuse("a tensor has a zero point for each channel, where only weights may; quantise it as a "
           "whole");
  return zeroPoints.empty() ? 0 : zeroPoints.front();
}

std::pair<double, double> rangeOf(DType dtype) {
  double count = std::ldexp(1, infoOf(dtype).bits);
  double least = infoOf(dtype).kind == 'i' ? -count / 2 : 0;
  return {least, least + count - 1};
}

Quantization productOf(const Quantization &x, const Quantization &weights) {
  if (!x.isPerTensor() || !weights || weights.blockSize != 0)
    refuse("its bias is an integer, so its input needs one scale, and its weights one or one for "
           "each channel; convert the model again");
  Quantization product{.zeroPoints = Ints(weights.scales.size())};
  for (float scale : weights.scales)
    product.scales.push_back(x.scales.front() * scale);
  return product;
}

static Shape parameterShape(const Quantization &quantization) {
  return quantization.isPerTensor() ? Shape() : Shape{std::ssize(quantization.scales)};
}

static Tensor scalesOf(GraphWriter &graph, const Quantization &quantization, Shape shape) {
  return constant(graph,
                  Array::copyOf(DType::Float32, std::move(shape), quantization.scales.data()));
}

static Tensor zeroPointsOf(GraphWriter &graph, const Quantization &quantization, DType dtype) {
  const DTypeInfo &info = infoOf(dtype);
  std::vector<std::uint8_t> bytes;
  for (std::int64_t zeroPoint : quantization.zeroPoints)
    for (int byte = 0; byte < info.bytes; ++byte)
      bytes.push_back(zeroPoint >> 8 * byte & ((1 << std::min(info.bits, 8)) - 1));
  return constant(graph, Array::copyOf(dtype, parameterShape(quantization), bytes.data()));
}

/// A QuantizeLinear or DequantizeLinear. With one scale, it leaves a transposition pending.
static Tensor convert(std::string_view type, const Tensor &given, const Quantization &quantization,
                      DType integers, DType result) {
  GraphWriter &graph = *given.graph;
  Tensor x = quantization.isPerTensor() ? given : settled(given);
  Shape shape = parameterShape(quantization);
  Attributes attributes;
  if (!quantization.isPerTensor())
    attributes.emplace_back("axis", x.axis(quantization.axis));
  if (quantization.blockSize != 0) {
    attributes.emplace_back("block_size", quantization.blockSize);
    shape = {x.size(0).fixed(), x.size(1).fixed() / quantization.blockSize};
    if (elementCount(shape) != std::ssize(quantization.scales))
      refuse("a tensor in blocks has another shape than the file says; convert the model again");
  }
  std::vector inputs{x.stored, scalesOf(graph, quantization, shape).stored};
  if (integers != DType::Int32 && quantization.blockSize == 0)
    inputs.push_back(zeroPointsOf(graph, quantization, integers).stored);
  return {&graph, graph.node(type, inputs, attributes), result, x.shape, x.order};
}

/// The scales, to broadcast against `x`.
static Tensor spreadScales(const Tensor &x, const Quantization &quantization) {
  Tensor scales = scalesOf(*x.graph, quantization, parameterShape(quantization));
  return quantization.isPerTensor() ? scales
                                    : alongAxes(scales, {x.axis(quantization.axis)}, x.rank());
}

Tensor dequantize(const Tensor &x, const Quantization &quantization) {
  if (!quantization)
    return isFloat(x.dtype) ? cast(x, widened(x.dtype)) : x;
  if (infoOf(x.dtype).bits <= 16 || (x.dtype == DType::Int32 && quantization.zeroPoint() == 0))
    return convert("DequantizeLinear", x, quantization, x.dtype, DType::Float32);
  // ONNX's operator lacks the other types, such as that of a bias for 16-bit activations.
  Tensor real = cast(x, DType::Float32);
  if (auto zeroPoint = static_cast<double>(quantization.zeroPoint()); zeroPoint != 0)
    real = real - zeroPoint;
  return real * spreadScales(x, quantization);
}

Tensor quantize(const Tensor &x, const Quantization &quantization, DType dtype) {
  if (!quantization)
    return cast(x, dtype);
  if (infoOf(dtype).bits <= 16)
    return convert("QuantizeLinear", cast(x, DType::Float32), quantization, dtype, dtype);
  auto [least, most] = rangeOf(dtype);
  Tensor steps = cast(x, DType::Float64) / cast(spreadScales(x, quantization), DType::Float64);
  steps = map("Round", {steps}) + static_cast<double>(quantization.zeroPoint());
  return cast(clip(steps, least, most), dtype);
}

void annotate(GraphWriter &graph, const std::string &name, const Quantization &quantization,
              DType dtype) {
  if (quantization.isPerTensor())
    graph.annotateQuantization(name, scalesOf(graph, quantization, {}).stored,
                               zeroPointsOf(graph, quantization, dtype).stored);
}

} // namespace benday::formats::tflite
