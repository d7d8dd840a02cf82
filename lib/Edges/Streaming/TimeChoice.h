// Which axis is time.
#pragma once

#include "TimeAxes.h"

namespace benday::edges {

struct TimeChoice {
  /// The places from which to follow time.
  SmallVector<TimeAxes::Start> starts;
  /// The recurrent layers that do not run across it.
  SmallVector<ScanOp> layers;
};

/// Refuses a graph that has state only along another axis, and one in which two are equally likely.
TimeChoice chooseTime(const StreamedGraph &graph);

} // namespace benday::edges
