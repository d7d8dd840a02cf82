#include "Quantization.h"

#include <cmath>

namespace benday::formats::ncnn {

Quantization::Quantization(Layer &layer, std::int64_t scaleCount, bool roundsResult)
    : roundsResult(roundsResult) {
  layer.allowInt8("weight");
  layer.raw("weight_scale", {scaleCount});
  layer.raw("input_scale", {1});
  if (roundsResult)
    layer.raw("output_scale", {1});
}

/// Halves go away from zero, and -128 is not used. A cast to an integer drops the fraction.
static Blob toInt8(const Blob &scaled) {
  Blob x = map("Clip", {scaled, -127, 127});
  double half = std::nextafter(0.5F, 0.F);
  return cast(x + where(compare("Less", x, 0), -half, half), DType::Int8);
}

static Blob scaleOfEachChannel(Graph &g) {
  Blob scales = g.weight("weight_scale");
  std::int64_t count = scales.size(0).fixed(), channels = g.weight("weight").size(0).fixed();
  return gather(scales, 0, countUpTo(channels, {scales}) / g.integer(channels / count));
}

Blob Quantization::input(Graph &g, const Blob &x) { return toInt8(x * g.weight("input_scale")); }

Blob Quantization::weights(Graph &g) {
  Blob stored = g.weight("weight");
  if (stored.dtype == DType::Int8)
    return stored;
  return toInt8(stored * perChannel(scaleOfEachChannel(g), stored));
}

Blob Quantization::rescale(Graph &g, const Blob &sums, std::int64_t axis) {
  auto alongChannels = [&](const Blob &x) { return alongAxes(x, {sums.axis(axis)}, sums.rank()); };
  Blob scales = scaleOfEachChannel(g), integers = sums;
  integers.dtype = DType::Int32;
  Blob factors = where(compare("Equal", scales, 0), 0, 1 / (g.weight("input_scale") * scales));
  Blob y = cast(integers, DType::Float32) * alongChannels(factors);
  return g.weight("bias") ? y + alongChannels(g.weight("bias")) : y;
}

Blob Quantization::result(Graph &g, const Blob &y) const {
  if (!roundsResult)
    return y;
  Blob factor = g.weight("output_scale");
  return cast(toInt8(y * factor), DType::Float32) * (1 / factor);
}

} // namespace benday::formats::ncnn
