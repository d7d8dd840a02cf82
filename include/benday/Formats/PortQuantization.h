#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace benday {

class ModelFile;

/// The integers of a tensor stand for (integer - zeroPoint) * scale.
struct PortQuantization {
  float scale = 1;
  std::int64_t zeroPoint = 0;

  /// The shortest decimal that reads back as the scale.
  std::string scaleText() const;
};

using PortQuantizations = std::map<std::string, PortQuantization>;

/// Of each tensor to which the model's quantization_annotation gives one scale.
PortQuantizations quantizationsOf(const ModelFile &model);

} // namespace benday
