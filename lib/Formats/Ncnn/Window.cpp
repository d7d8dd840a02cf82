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
    if (stride > 1 && !x.size(axis - rank()).isFixed() && (isOddAtEnd || rank() < 3)) {
      automatic = isOddAtEnd ? "SAME_UPPER" : "SAME_LOWER";
      low = high = Ints(rank(), 0);
      return;
    }
    std::int64_t lastStep = stride == 1 ? 1 : (x.size(axis - rank()).fixed() - 1) % stride + 1;
    // In depth, ncnn always puts the odd one at the end.
    sharePadding(axis, std::max<std::int64_t>(reach(axis) - lastStep, 0),
                 isOddAtEnd || rank() - axis == 3);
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

Ints readSizes(Layer &layer, std::int64_t rank, const std::array<int, 3> &ids,
               std::int64_t fallback, std::int64_t least) {
  Ints sizes{layer.size(ids[0], fallback, least)};
  for (std::int64_t axis = 1; axis < rank; ++axis)
    sizes.insert(sizes.begin(), layer.size(ids[axis], sizes.back(), least));
  return sizes;
}

void readPads(Layer &layer, Window &window, const std::array<int, 6> &ids) {
  std::int64_t left = layer.integer(ids[0]);
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    std::int64_t low = layer.integer(ids[2 * axis], left);
    window.low.insert(window.low.begin(), low);
    window.high.insert(window.high.begin(), layer.integer(ids[2 * axis + 1], low));
  }
}

Window readFilterWindow(Layer &layer, std::int64_t rank, std::int64_t leastKernel) {
  constexpr std::int64_t kOddAtEnd = -233, kOddAtStart = -234;
  Window window{.kernel = readSizes(layer, rank, {1, 11, 21}, 0, leastKernel),
                .strides = readSizes(layer, rank, {3, 13, 23}, 1),
                .dilations = readSizes(layer, rank, {2, 12, 22}, 1)};
  readPads(layer, window, {4, 15, 14, 16, 24, 17});
  auto [least, most] = std::ranges::minmax(window.pads());
  if (least == most && (least == kOddAtEnd || least == kOddAtStart)) {
    window.same = least == kOddAtEnd;
    window.low = window.high = Ints(rank, 0);
  } else if (least < 0) {
    refuse("its pads ", toString(window.pads()), " should be all -233, all -234, or not negative");
  }
  return window;
}

} // namespace benday::formats::ncnn
