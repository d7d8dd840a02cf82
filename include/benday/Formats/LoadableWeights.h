// What another model of the same architecture has of its own.
#pragma once

#include "benday/Formats/ModelFile.h"

namespace benday {

struct LoadableWeight {
  std::string name;
  Array array;
  /// Whether the code is much better for knowing it, as with an exponent or a list of sizes.
  bool isCompiledIn = false;

  TensorInfo type() const { return {name, array.dtype, array.shape}; }
};

/// The main graph's initializers in their order, and then the other large tensors of floats.
std::vector<LoadableWeight> weightsOf(const ModelFile &model);

/// A SHA-256 of all that the model computes with besides those. The names of its nodes and of their
/// results do not count, nor do the shapes of its inputs.
std::string architectureOf(const ModelFile &model);

} // namespace benday
