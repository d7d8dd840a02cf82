#pragma once

#include "benday/Formats/ModelFile.h"

namespace benday {

/// A SHA-256 of what the model was read from, so that it outlasts changes to benday.
std::string fingerprintOf(const ModelFile &model);

} // namespace benday
