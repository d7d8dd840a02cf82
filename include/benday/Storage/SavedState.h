// Reads what a C program has saved with `NAME_save`.
#pragma once

#include "benday/Formats/ModelFile.h"
#include "benday/Storage/Npz.h"

namespace benday {

bool holdsSavedState(const std::string &path);
/// Refuses state that is damaged, of an unknown version, or not of `model`.
NamedArrays readSavedState(const std::string &path, const ModelFile &model);

/// A `.weights` file has the same form. `trained` take the place of the model's own.
std::string serializeWeights(const ModelFile &model, const NamedArrays &trained);
/// Refuses those of another architecture than `model`'s.
NamedArrays readWeights(const std::string &path, const ModelFile &model);

} // namespace benday
