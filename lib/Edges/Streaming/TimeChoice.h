// Which axis is time.
#pragma once

#include "TimeAxes.h"

namespace benday::edges {

/// The places from which to follow time through `graph`. Refuses a graph with a recurrent layer
/// along another axis, and one in which two axes are equally likely.
SmallVector<TimeAxes::Start> chooseTime(const StreamedGraph &graph);

} // namespace benday::edges
