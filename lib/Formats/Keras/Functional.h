#pragma once

#include "Call.h"

namespace benday::formats::keras {

/// A result of a call of a layer, as a functional model's config names it.
struct Reference {
  std::string layer;
  std::int64_t call = 0;
  std::int64_t output = 0;
};

/// The references within `value`, in Keras's order.
std::vector<Reference> referencesIn(const Json &value);

Tensors translateFunctional(Call &call);

/// Lets a user ask for the result of a layer of the outermost model by the layer's name.
void publishResult(Call &model, const Layer &layer, const Tensor &result);

} // namespace benday::formats::keras
