#pragma once

#include "../Readers.h"

namespace benday::formats::nam {

/// Translates a capture of Neural Amp Modeler. docs/nam.md says which.
Reader reader();
TranslatedModel translateCapture(std::string_view source);

} // namespace benday::formats::nam
