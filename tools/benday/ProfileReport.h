// What `benday profile` writes.
#pragma once

#include "benday/Reports/Profile.h"

namespace benday {

/// A table of the kernels, the slowest first.
std::string profileTable(const Profile &profile);
/// One call in the Trace Event Format, which Perfetto opens.
std::string profileTrace(const Profile &profile);

} // namespace benday
