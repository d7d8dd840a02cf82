#pragma once

#include "Kernel.h"
#include "Program.h"

namespace benday::planning {

/// Writes a scheduled kernel as a function of linalg ops, and calls it.
void outlineAndCall(const Kernel &kernel, Program &program);

} // namespace benday::planning
