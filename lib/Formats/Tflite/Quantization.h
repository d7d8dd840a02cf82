// Integers that stand for (integer - zero point) * scale.
#pragma once

#include "../Translation/Tensor.h"

namespace benday::formats::tflite {

struct Quantization {
  /// One, or one for each place along `axis`, or one for each block. None for plain numbers.
  std::vector<float> scales;
  /// As many. Blocks have none.
  Ints zeroPoints;
  std::int64_t axis = 0;
  /// How many neighbours along `axis` share a scale, if not 0.
  std::int64_t blockSize = 0;

  explicit operator bool() const { return !scales.empty(); }
  bool operator==(const Quantization &) const = default;
  bool isPerTensor() const { return scales.size() == 1 && blockSize == 0; }
  /// The integer that stands for 0. Refuses a tensor that has several.
  std::int64_t zeroPoint() const;
};

/// The least and the greatest integer of a type.
std::pair<double, double> rangeOf(DType dtype);
/// That of the sums of a product, which have their channels along their one axis.
Quantization productOf(const Quantization &x, const Quantization &weights);

/// The real numbers, in float32. Without a quantization, only narrower floats change.
Tensor dequantize(const Tensor &x, const Quantization &quantization);
/// Rounds and saturates. Without a quantization, it is a cast.
Tensor quantize(const Tensor &x, const Quantization &quantization, DType dtype);
/// Notes the scale and the zero point of the tensor `name` in the model.
void annotate(GraphWriter &graph, const std::string &name, const Quantization &quantization,
              DType dtype);

} // namespace benday::formats::tflite
