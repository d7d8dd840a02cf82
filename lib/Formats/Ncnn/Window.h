#pragma once

#include "Layer.h"

namespace benday::formats::ncnn {

/// The window of a convolution or a pool. Each list is for the last of d, h and w.
struct Window {
  Ints kernel, strides, dilations, low, high;
  /// ONNX's `auto_pad`, where the pads follow from a size that is left to run time.
  std::string automatic = {};
  /// Set where the file asks for pads that keep the size: whether an odd one goes to the end.
  std::optional<bool> same = {};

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

/// Reads the sizes of the last `rank` axes. `ids` are for w, h and d, and w's size is the default.
Ints readSizes(Layer &layer, std::int64_t rank, const std::array<int, 3> &ids,
               std::int64_t fallback, std::int64_t least = 1);
/// Reads the pads from the parameters for left, right, top, bottom, front and back.
void readPads(Layer &layer, Window &window, const std::array<int, 6> &ids);
/// From the parameters that convolutions have, and the layers that are like them.
Window readFilterWindow(Layer &layer, std::int64_t rank, std::int64_t leastKernel = 1);

} // namespace benday::formats::ncnn
