// Keras's dtype policies. Every layer computes in float32. A policy of 16 bits only sets the type
// of the layer's results, which outputs and operations see; the next layer reads them unrounded.
#pragma once

#include "Call.h"

namespace benday::formats::keras {

/// The type of float that the layer computes in. Refuses float64 and quantization.
DType policyType(const Layer &layer);

/// `x` in the type that the policy of `layer` gives it.
Tensor rounded(Translation &translation, const Layer &layer, const Tensor &x);
/// What `x` was rounded from, or else `x`.
Tensor unrounded(const Translation &translation, Tensor x);

} // namespace benday::formats::keras
