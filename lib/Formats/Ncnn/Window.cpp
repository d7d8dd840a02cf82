#include "Window.h"

namespace benday::formats::ncnn {

Ints Window::pads() const {
  Ints both = low;
  both.insert(both.end(), high.begin(), high.end());
  return both;
}

Attributes::value_type Window::padding() const {
  if (automatic.empty())
    return {"pads", pads()};
  return {"auto_pad", automatic};
}

void Window::sharePadding(std::int64_t axis, std::int64_t total, bool isOddAtEnd) {
  low[axis] = isOddAtEnd ? total / 2 : total - total / 2;
  high[axis] = total - low[axis];
}

void Window::padToSame(const Blob &x, bool isOddAtEnd) {
  for (std::int64_t axis = 0; axis < rank(); ++axis) {
    std::int64_t stride = strides[axis];
    if (stride > 1 && !x.size(axis - rank()).isFixed()) {
      automatic = isOddAtEnd ? "SAME_UPPER" : "SAME_LOWER";
      low = high = Ints(rank(), 0);
      return;
    }
    std::int64_t lastStep = stride == 1 ? 1 : (x.size(axis - rank()).fixed() - 1) % stride + 1;
    sharePadding(axis, std::max<std::int64_t>(reach(axis) - lastStep, 0), isOddAtEnd);
  }
}

Blob Window::takePadding(const Blob &x, float value) {
  if (!automatic.empty())
    refuseRunTimeSize("padding with a value to a whole count of strides");
  Blob padded = padLastAxes(x, low, high, value);
  low = high = Ints(rank(), 0);
  return padded;
}

Sizes Window::resultShape(const Blob &x, const Size &channels) const {
  Sizes shape{1, channels};
  for (std::int64_t axis = 0; axis < rank(); ++axis) {
    Size padded = x.size(2 + axis) + low[axis] + high[axis];
    if (!automatic.empty())
      padded += reach(axis) - 1;
    if (padded.most() < reach(axis))
      refuse("its window spans ", reach(axis), " elements, and the padded axis has only ", padded);
    shape.push_back(floorDiv(padded - reach(axis), strides[axis]) + 1);
  }
  return shape;
}

Ints readSizes(Layer &layer, std::int64_t rank, int widthId, int heightId, std::int64_t fallback,
               std::int64_t least) {
  std::int64_t width = layer.size(widthId, fallback, least);
  return rank == 1 ? Ints{width} : Ints{layer.size(heightId, width, least), width};
}

void readPads(Layer &layer, Window &window, const std::array<int, 4> &ids) {
  std::int64_t left = layer.integer(ids[0]);
  window.low = {left};
  window.high = {layer.integer(ids[1], left)};
  if (window.rank() == 1)
    return;
  std::int64_t top = layer.integer(ids[2], left);
  window.low.insert(window.low.begin(), top);
  window.high.insert(window.high.begin(), layer.integer(ids[3], top));
}

} // namespace benday::formats::ncnn
