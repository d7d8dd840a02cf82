#pragma once

#include "benday/Driver/Compiler.h"

namespace benday::api {

/// Gives every input a fixed shape, since its tensor is made before the first run. An open axis
/// takes the size of one with the same name in the file, and an open batch axis is 1.
void fixInputShapes(const ModelFile &file, CompileOptions &options);

} // namespace benday::api
