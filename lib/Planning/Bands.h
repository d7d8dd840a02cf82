// Kernels that hand each other more than the cache holds take turns instead, a band at a time: a
// few rows of an image, a head of attention, an item of a batch.
#pragma once

#include "Kernel.h"

namespace benday::planning {

/// Bounds the search, so that it stays linear in the number of kernels.
inline constexpr size_t kMostBandedKernels = 12;

/// How consecutive kernels are cut into bands. No band touches memory that another one writes.
struct Banding {
  /// For each kernel, the axis that is cut. Empty if the first kernel is best left whole.
  Ints axes;
  /// All those axes are multiples of `units`, and a band has `height` of them. The last may have
  /// fewer.
  Size units = 1;
  int64_t height = 1;
  /// The buffers that only these kernels use, and that so need to hold only one band.
  SmallVector<Value> transient;
};

/// Whether a loop around `kernel` could give it a part of `axis` at a time.
bool canCut(const Kernel &kernel, int64_t axis);
/// The bytes from the start of `axis` to its end, if each of its indices touches only its own
/// stretch of them. Two accesses for which that is equal meet only at equal indices.
std::optional<Size> bytesInTurn(const Access &access, const Kernel &kernel, int64_t axis);

/// Whether nothing but the first so many kernels uses a buffer.
using IsUsedOnlyBy = llvm::function_ref<bool(Value memory, size_t kernels)>;

/// The banding of the first of `kernels` that saves most cycles.
Banding chooseBanding(ArrayRef<Kernel> kernels, IsUsedOnlyBy isUsedOnlyBy, const Machine &machine);

/// That of as many kernels as can follow the first along `axis`, whatever it saves.
Banding longestBanding(ArrayRef<Kernel> kernels, int64_t axis, IsUsedOnlyBy isUsedOnlyBy,
                       const Machine &machine);

/// Makes `access`, whose kernel is cut along `axis`, one of a buffer that holds a single band.
/// Returns that buffer's count of elements.
Size keepOneBand(Access &access, const Kernel &kernel, int64_t axis, const Banding &banding);

} // namespace benday::planning
