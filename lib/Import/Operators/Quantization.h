// Every quantised operator is written as: dequantise, the float formula, quantise. The passes of
// lib/Fusion then find the integer arithmetic in that.
#pragma once

#include "../Node.h"

namespace benday::importing {

/// In float32. `zeroPoint` may be null. A vector of scales lies along `axis`. With a `block`, they
/// have the rank of `x`, and each serves that many elements along `axis`.
Tensor dequantized(Tensor x, Tensor scale, Tensor zeroPoint, int64_t axis = 1, int64_t block = 0);
/// To an integer type, with one scale. `zeroPoint` may be null.
Tensor quantized(Tensor x, Tensor scale, Tensor zeroPoint, DType dtype);

/// The inputs from `index` on are the values, the scale and the zero point.
Tensor dequantizedInput(Node &n, int64_t index, int64_t axis = 1);
/// The inputs from `scaleIndex` on are the scale and the zero point.
Tensor quantizedAs(Node &n, Tensor real, int64_t scaleIndex, DType dtype);
/// An input that holds zero points, or null if it is left out. Where they are all equal, which
/// spares a product much work, the result shows that.
Tensor zeroPointInput(Node &n, int64_t index);

/// As DynamicQuantizeLinear: the values, the scale and the zero point.
Tensors quantizeDynamically(Tensor x);
/// With a scale and a zero point for each run along `axes`, shaped to broadcast against `x`.
Tensors quantizeDynamically(Tensor x, IntsRef axes);

} // namespace benday::importing
