#pragma once

#include "../Readers.h"

namespace benday::formats::keras {

/// Translates an .h5 or .keras file. Which of the two it is follows from its contents.
Reader reader();

} // namespace benday::formats::keras
