#pragma once

#include "benday/Target/Target.h"

#include <optional>

namespace benday {

/// What planning is to know of the CPU of `target`, if it is of a kind that the table has.
std::optional<Machine> machineFor(const Target &target);

} // namespace benday
