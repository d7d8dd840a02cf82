#pragma once

#include "benday/Dialect/Ops.h"
#include "benday/Dialect/Upstream.h"

#include "benday/Planning/PlanDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "benday/Planning/PlanAttributes.h.inc"
#define GET_OP_CLASSES
#include "benday/Planning/PlanOps.h.inc"

namespace benday {

/// A `ScheduleAttr` that can be changed. PlanOps.td says what each field means.
struct Schedule {
  static constexpr int64_t kNone = -1;

  Ints tile;
  int64_t lanes = kNone, width = 1, chains = 1, folds = 1;
  int64_t restartAxis = kNone, restartAfter = 0;
  int64_t panelsAhead = 0, tilesAhead = 0, alternates = 0;
  int64_t split = kNone, parts = 1;

  /// `attribute` may be null.
  static Schedule of(ScheduleAttr attribute);
  ScheduleAttr toAttribute(mlir::MLIRContext *context) const;
  /// Reports an error on `op` unless this is a schedule for such a nest, with or without its tile.
  mlir::LogicalResult verify(Operation *op, int64_t parallelAxes, int64_t axisCount) const;

  bool operator==(const Schedule &) const = default;
};

} // namespace benday
