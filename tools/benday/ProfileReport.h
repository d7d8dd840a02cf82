// What `benday profile` writes.
#pragma once

#include "benday/Driver/Profile.h"

namespace benday {

/// A table of the kernels, the slowest first. `peak` is in FLOP/s.
std::string profileTable(const Profile &profile, double peak);
/// One call in the Trace Event Format, which Perfetto opens.
std::string profileTrace(const Profile &profile);

} // namespace benday
