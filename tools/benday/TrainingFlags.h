#pragma once

#include "benday/Driver/Compiler.h"

namespace benday {

/// Sets the loss, the optimizer and the choice of weights from the command line.
void readTrainingFlags(CompileOptions &options);

} // namespace benday
