#pragma once

#include "Layer.h"

namespace benday::formats::ncnn {

/// The window of a convolution or a pool. Each list is for h and w, or for w alone.
struct Window {
  Ints kernel, strides, dilations, low, high;
  /// ONNX's `auto_pad`, where the pads follow from a size that is left to run time.
  std::string automatic = {};

  std::int64_t rank() const { return std::ssize(kernel); }
  std::int64_t reach(std::int64_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// The low pads and then the high ones, as ONNX lists them.
  Ints pads() const;
  Attributes::value_type padding() const;

  /// Shares `total` between the ends of an axis.
  void sharePadding(std::int64_t axis, std::int64_t total, bool isOddAtEnd);
  /// Pads so that there is a result for each stride of `x`.
  void padToSame(const Blob &x, bool isOddAtEnd);
  /// Puts the padding into `x`, and leaves none in the window.
  Blob takePadding(const Blob &x, float value);
  /// The shape of the result for `x`, which has a batch axis.
  Sizes resultShape(const Blob &x, const Size &channels) const;
};

/// Reads a size for w, and if `rank` is 2 puts one for h before it, which defaults to the same.
Ints readSizes(Layer &layer, std::int64_t rank, int widthId, int heightId, std::int64_t fallback,
               std::int64_t least = 1);
/// Reads the pads from the parameters for left, right, top and bottom.
void readPads(Layer &layer, Window &window, const std::array<int, 4> &ids);

} // namespace benday::formats::ncnn
