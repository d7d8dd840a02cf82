// The loops of `benday.scan`, plain and ragged.
#pragma once

#include "NestWriter.h"

namespace benday::planning {

/// Where the operands of a scan are, and where its outputs go.
struct ScanViews {
  SmallVector<View> states;
  SmallVector<View> sequences;
  SmallVector<View> outputs;
  std::optional<View> lengths;
  std::optional<View> starts;
};

/// Lowers one step, given where the body's arguments are and where what it yields must go.
using StepLowering = llvm::function_ref<void(ArrayRef<View> arguments, ArrayRef<View> places)>;

/// Builds the loop at the program's place, and returns where the last states are.
SmallVector<View> lowerScan(ScanOp op, const ScanViews &views, Program &program, NestWriter &nests,
                            StepLowering lowerStep);

} // namespace benday::planning
