#pragma once

#include "../GraphWriter.h"

namespace benday::keras {

/// Translates an .h5 or .keras file. Which of the two it is follows from its contents.
TranslatedModel readModel(const std::string &path);

/// Refuses TensorFlow's SavedModel, given as its folder or the file in it, with the way out.
void refuseSavedModel(const std::string &path);

} // namespace benday::keras
