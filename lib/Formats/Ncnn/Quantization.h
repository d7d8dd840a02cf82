#pragma once

#include "Layer.h"

namespace benday::formats::ncnn {

/// The int8 arithmetic that parameter 8 of a convolution or an inner product asks for. An integer
/// stands for itself over a scale.
class Quantization {
public:
  /// Lists the records that follow the bias. The weights have `scaleCount` scales, each for as
  /// many output channels.
  Quantization(Layer &layer, std::int64_t scaleCount, bool roundsResult);

  static Blob input(Graph &g, const Blob &x);
  /// The file may hold them as floats.
  static Blob weights(Graph &g);
  /// From the int32 sums, with the output channels along `axis`, to floats with the bias.
  static Blob rescale(Graph &g, const Blob &sums, std::int64_t axis);
  /// Where ncnn hands int8 on to the next layer, these are the floats that it stands for.
  Blob result(Graph &g, const Blob &y) const;

private:
  bool roundsResult;
};

} // namespace benday::formats::ncnn
