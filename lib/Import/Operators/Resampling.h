// Where Resize reads, and with what weights. Each formula works on a `double`, for tables that are
// made while compiling, and on a `Tensor`, for those that a call makes.
#pragma once

#include "Operators.h"

#include <cmath>

namespace benday::importing {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };
enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up, Legacy };
enum class Mapping : uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PyTorchHalfPixel,
  TensorFlowHalfPixel,
  AlignCorners,
  Asymmetric,
  Crop,
};

struct ResizeMethod {
  Author author = Author::Onnx;
  Interpolation interpolation = Interpolation::Nearest;
  Mapping mapping = Mapping::Asymmetric;
  Rounding rounding = Rounding::Legacy;
  double cubicA = -0.75;
  double extrapolation = 0;
  bool antialias = false;
  bool excludeOutside = false;
};

template <typename Number>
Number choose(auto condition, auto onTrue, Number onFalse) {
  if constexpr (std::same_as<Number, Tensor>)
    return select(condition, onTrue, onFalse);
  else
    return condition ? onTrue : onFalse;
}

/// How one axis is stretched.
template <typename Number>
struct Stretching {
  Number from, to, scale;
  /// The region of interest, as fractions of the axis.
  Number first, last;
};

/// Where in the input the result's element `i` lies.
template <typename Number>
Number sourcePlace(const ResizeMethod &method, const Stretching<Number> &axis, Number i) {
  auto [from, to, scale, first, last] = axis;
  Number width = from * scale, halfPixel = (i + 0.5) / scale - 0.5;
  // Where a scale gives a fractional length, ONNX's evaluator alone aligns the corners of that.
  Number lastIndex = (method.author == Author::Onnx ? width : to) - 1;
  switch (method.mapping) {
  case Mapping::HalfPixel:
    return halfPixel;
  case Mapping::HalfPixelSymmetric:
    return halfPixel + from / 2 * (1 - to / width);
  case Mapping::PyTorchHalfPixel:
    return choose(to <= 1, 0, halfPixel);
  case Mapping::TensorFlowHalfPixel:
    return halfPixel + 0.5;
  case Mapping::AlignCorners:
    return choose(to <= 1, 0, i * (from - 1) / lastIndex);
  case Mapping::Asymmetric:
    return i / scale;
  case Mapping::Crop:
    return (first + (last - first) * choose(to <= 1, 0.5, i / lastIndex)) * (from - 1);
  }
  llvm_unreachable("covered switch");
}

/// Rounding errors must not decide on which side of a tie or an edge a place falls.
template <typename Number>
Number snapToHalves(Number place) {
  using std::abs, std::round;
  Number half = round(2 * place) / 2;
  return choose(abs(place - half) < 1e-9, half, place);
}

template <typename Number>
Number nearestPlace(Rounding rounding, Number place, Number scale) {
  using std::floor;
  switch (rounding) {
  case Rounding::HalfDown:
    return -floor(0.5 - place);
  case Rounding::HalfUp:
    return floor(place + 0.5);
  case Rounding::Down:
    return floor(place);
  case Rounding::Up:
    return -floor(-place);
  case Rounding::Legacy:
    return choose(scale < 1, -floor(-place), floor(place));
  }
  llvm_unreachable("covered switch");
}

inline float inFloat32(double x) { return static_cast<float>(x); }
inline Tensor inFloat32(Tensor x) { return cast(x, DType::Float32); }
inline double inFloat64(float x) { return x; }
inline Tensor inFloat64(Tensor x) { return cast(x, DType::Float64); }

/// The pixel that element `i`, which lies at `place`, is a copy of.
///
/// In the modes that round down the place of a pixel's start or centre, frameworks work in float32,
/// so they may land just below a whole number. PyTorch multiplies by the inverse of the scale, and
/// ONNX Runtime divides. Where those two differ, the exact pixel is as good a choice.
template <typename Number>
Number nearestPixel(const ResizeMethod &method, Number scale, Number i, Number place) {
  using std::floor;
  auto is = [&](Mapping mapping, Rounding rounding) {
    return method.mapping == mapping && method.rounding == rounding;
  };
  Number exact = nearestPlace(method.rounding, place, scale);
  bool takesCentre =
      is(Mapping::HalfPixel, Rounding::HalfUp) || is(Mapping::TensorFlowHalfPixel, Rounding::Down);
  bool isLegacy = is(Mapping::Asymmetric, Rounding::Legacy);
  if (!takesCentre && !isLegacy && !is(Mapping::Asymmetric, Rounding::Down))
    return exact;
  auto start = inFloat32(i) + (takesCentre ? 0.5F : 0.0F);
  Number pixel = inFloat64(floor(start * inFloat32(1 / scale)));
  if (method.author != Author::PyTorch) {
    Number byQuotient = inFloat64(floor(start / inFloat32(scale)));
    pixel = choose(pixel < byQuotient, exact, choose(pixel > byQuotient, exact, pixel));
  }
  return isLegacy ? choose(scale < 1, exact, pixel) : pixel;
}

template <typename Number>
Number filterWeight(const ResizeMethod &method, Number distance) {
  using std::abs;
  Number d = abs(distance);
  double a = method.cubicA;
  if (method.interpolation == Interpolation::Linear)
    return choose(d >= 1, 0, 1 - d);
  return choose(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,
                choose(d >= 2, 0, a * (((d - 5) * d + 8) * d - 4)));
}

} // namespace benday::importing
