#pragma once

#include "benday/Support/Resources.h"

#include "mlir/IR/Operation.h"

namespace benday {

/// Throws `OutOfMemory` unless there is room for a few passes that each turn the ops of `root`
/// into a few more. A pass that expands an op into hundreds checks again as it goes.
inline void requireRoomToRewrite(mlir::Operation *root, std::string_view task) {
  constexpr int64_t kBytesPerOp = 4096;
  int64_t count = 0;
  root->walk([&](mlir::Operation *) { ++count; });
  requireRoom(task, count * kBytesPerOp);
}

} // namespace benday
