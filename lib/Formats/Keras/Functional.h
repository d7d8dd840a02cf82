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

/// The results of `call`, which calls a `layer` of `model` on `inputs`. In the outermost model, a
/// user can ask for the first by the layer's name, and a layer that is not read gives a stand-in.
Tensors resultsOfMember(Call &model, const Layer &layer, const Tensors &inputs,
                        const std::function<Tensors()> &call);

} // namespace benday::formats::keras
