// Elementary functions of float32 and float64 in plain arithmetic, to four units in the last place.
#pragma once

#include "Number.h"

namespace benday::codegen {

struct Result {
  Result(Number value, Number isBeyond = {}) : value(value), isBeyond(isBeyond) {}

  Number value;
  /// The lanes whose arguments the formula does not cover, if there can be any.
  Number isBeyond;
};

Result exp(Number x);
Result expm1(Number x);
Result tanh(Number x);
Result sin(Number x);
Result cos(Number x);
Result atan2(Number y, Number x);

// For float64 alone.
Result log(Number x);
Result log1p(Number x);

// For float32 alone. The last two compute in float64, and `fmod` is exact.
Result erf(Number x);
Result pow(Number x, Number y);
Result fmod(Number x, Number y);

} // namespace benday::codegen
