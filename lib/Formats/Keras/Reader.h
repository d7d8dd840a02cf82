#pragma once

#include "../GraphWriter.h"

namespace benday::keras {

/// Translates an .h5 or .keras file. Which of the two it is follows from its contents.
TranslatedModel readModel(const std::string &path);

} // namespace benday::keras
