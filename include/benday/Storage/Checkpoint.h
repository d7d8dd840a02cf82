// The state of a stream or trainer as a file. docs/training.md has the format.
#pragma once

#include "benday/Formats/ModelFile.h"
#include "benday/Storage/Npz.h"

namespace benday {

void writeCheckpoint(const std::string &path, NamedArrays state);
/// Also takes the state that a C program has saved, which must be of `model`.
NamedArrays readCheckpoint(const std::string &path, const ModelFile &model);

} // namespace benday
