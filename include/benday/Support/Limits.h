// What no model may exceed. docs/limits.md states these.
#pragma once

#include "benday/Support/Array.h"

namespace benday {

inline constexpr std::int64_t kMostAxes = 32;
/// Those of subgraphs count, and those of a function once for each call.
inline constexpr std::int64_t kMostNodes = 1'000'000;
/// Of subgraphs and calls of functions.
inline constexpr std::int64_t kMostNesting = 24;
/// Of a loop whose trips differ in shape.
inline constexpr std::int64_t kMostUnrolledTrips = 4096;
inline constexpr std::int64_t kMostTensorBytes = std::int64_t{1} << 34;
/// That the importer works out for one axis of a Resize or a Pad.
inline constexpr std::int64_t kMostKnownIndices = std::int64_t{1} << 25;
/// Of a context, and again of the constants with all that preparing them takes.
inline constexpr std::int64_t kMostArenaBytes = std::int64_t{1} << 36;

/// Refuses a tensor with too many axes, or too many bytes in every call. An empty axis counts as 1.
void requireBoundedTensor(DType dtype, const Sizes &shape);

} // namespace benday
