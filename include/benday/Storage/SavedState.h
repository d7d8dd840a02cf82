// Reads what a C program has saved with `NAME_save`.
#pragma once

#include "benday/Formats/ModelFile.h"
#include "benday/Storage/Npz.h"

namespace benday {

bool holdsSavedState(const std::string &path);
/// Refuses state that is damaged, of an unknown version, or not of `model`.
NamedArrays readSavedState(const std::string &path, const ModelFile &model);

} // namespace benday
