#include "Bands.h"

#include "Tiling.h"

#include <numeric>

namespace benday::planning {

/// Bounds the search, so that it stays linear in the number of kernels.
constexpr size_t kMostBandedKernels = 12;

/// The elements from the start of `axis` to its end.
static int64_t periodOf(const Access &access, const Kernel &kernel, int64_t axis) {
  return access.strides[axis] * kernel.axes[axis].size;
}

/// Whether an element's place within the period tells which index of `axis` touches it.
///
/// Take the rows of a dense [2, 8, 4], whose stride is 4 and period 32. The first axis moves by
/// whole periods, and the last reaches 3, which is short of a stride. So the row is (place % 32)
/// / 4. A window of three rows would reach 11, and two indices would touch one element.
static bool keepsIndicesApart(const Access &access, const Kernel &kernel, int64_t axis) {
  int64_t period = periodOf(access, kernel, axis);
  if (period <= 0 || access.view.shift || access.role == Access::Role::Table)
    return false;
  int64_t reach = access.view.offset % period;
  for (int64_t other : axisRange(0, kernel.axisCount())) {
    if (access.strides[other] < 0)
      return false;
    if (other != axis && access.strides[other] % period != 0)
      reach += access.strides[other] * (kernel.axes[other].size - 1);
  }
  return reach < access.strides[axis];
}

static bool canCut(const Kernel &kernel, int64_t axis) {
  const Axis &cut = kernel.axes[axis];
  // Cutting an inner axis that vectors run along would break every stream into short pieces.
  bool hasLanes = kernel.reductions.empty() ? axis > 0 && axis == kernel.axisCount() - 1
                                            : axis == kernel.schedule.lanes;
  if (cut.reduces || !cut.isFixed() || hasLanes)
    return false;
  // A position cannot be moved at run time, and a moved weight could not be packed beforehand.
  return llvm::none_of(kernel.accesses, [&](const Access &access) {
    return access.strides[axis] != 0 &&
           (!access.view.inMemory() || (access.role == Access::Role::Term && access.isInvariant));
  });
}

namespace {

/// Consecutive kernels, each of which reads what an earlier one wrote in the same band.
class Chain {
public:
  Chain(ArrayRef<Kernel> kernels, int64_t axis) : kernels(kernels) { add(axis); }

  /// Takes in the next kernel, if it has an axis that matches.
  bool grow() {
    if (axes.size() == std::min(kernels.size(), kMostBandedKernels))
      return false;
    const Kernel &next = kernels[axes.size()];
    for (int64_t axis : axisRange(0, next.axisCount())) {
      if (canCut(next, axis) && std::gcd(finest, next.axes[axis].size) > 1 && matches(next, axis)) {
        add(axis);
        return true;
      }
    }
    return false;
  }

  /// The fewest bands that fit the cache, and the cycles that they save.
  std::pair<Banding, double> cut(IsUsedOnlyBy isUsedOnlyBy, const Machine &machine) const {
    Banding banding{.axes = axes};
    int64_t moving = 0, still = 0, handedOn = 0;
    for (const Use &use : uses) {
      (use.period == 0 ? still : moving) += use.bytes;
      if (!use.isWritten || use.kernels == 1)
        continue;
      // Memory that is written anew is first fetched, and at last written back.
      bool isTransient = use.buffer.memory && isUsedOnlyBy(use.buffer.memory, axes.size());
      handedOn += use.bytes * (isTransient ? 3 : 1);
      if (isTransient)
        banding.transient.push_back(use.buffer.memory);
    }
    int64_t room = machine.cacheBytes - std::min(still, machine.cacheBytes / 2);
    // Half of that is only read at first or written at last, and need not stay.
    if (moving <= 2 * machine.cacheBytes)
      return {};
    // Threads share the bands if they divide evenly. Their own number must not decide, since other
    // bands have other tiles, which round differently.
    constexpr int64_t kUsualThreads = 4;
    for (int64_t count = 2; count <= finest; ++count) {
      if (finest % count != 0)
        continue;
      banding.count = count;
      if (moving / count <= room && count % std::gcd(finest, kUsualThreads) == 0)
        break;
    }

    int64_t reread = still > machine.cacheBytes / 4 ? still * (banding.count - 1) : 0;
    double saved = static_cast<double>(handedOn - reread) / machine.sharedBytesPerCycle;
    for (auto [kernel, axis] : llvm::zip(kernels, axes)) {
      Kernel band = kernel;
      band.axes[axis] = {kernel.axes[axis].size / banding.count, /*reduces=*/false};
      saved += chooseTiling(kernel, machine).cycles -
               chooseTiling(band, machine).cycles * static_cast<double>(banding.count);
    }
    return {banding, saved};
  }

private:
  /// What the chain does with one buffer.
  struct Use {
    Buffer buffer;
    int64_t bytes = 0;
    int64_t kernels = 0;
    bool isWritten = false;
    /// 0 if the bands all read the same, and `kMixed` unless they keep apart in one way.
    int64_t period = 0;
  };
  static constexpr int64_t kMixed = -1;

  static SmallVector<Use> usesOf(const Kernel &kernel, int64_t axis) {
    SmallVector<Use> found;
    for (const Access &access : kernel.accesses) {
      if (!access.view.inMemory())
        continue;
      int64_t period = periodOf(access, kernel, axis);
      if (period != 0 && !keepsIndicesApart(access, kernel, axis))
        period = kMixed;
      Use *use = llvm::find_if(found, [&](Use &each) { return each.buffer == access.view.buffer; });
      if (use == found.end())
        use = &found.emplace_back(access.view.buffer, kernel.bytesTouchedIn(access.view.buffer), 1,
                                  false, period);
      use->isWritten |= access.role == Access::Role::Output;
      use->period = use->period == period ? period : kMixed;
    }
    return found;
  }

  bool matches(const Kernel &kernel, int64_t axis) const {
    bool isLinked = false;
    for (const Use &next : usesOf(kernel, axis)) {
      for (const Use &earlier : uses) {
        if (earlier.buffer != next.buffer || !(earlier.isWritten || next.isWritten))
          continue;
        if (next.period <= 0 || next.period != earlier.period)
          return false;
        isLinked = true;
      }
    }
    return isLinked;
  }

  void add(int64_t axis) {
    const Kernel &kernel = kernels[axes.size()];
    for (const Use &next : usesOf(kernel, axis)) {
      Use *use = llvm::find_if(uses, [&](Use &each) { return each.buffer == next.buffer; });
      if (use == uses.end())
        uses.push_back(next);
      else
        *use = {next.buffer, std::max(use->bytes, next.bytes), use->kernels + 1,
                use->isWritten || next.isWritten,
                use->period == next.period ? next.period : kMixed};
    }
    finest = std::gcd(finest, kernel.axes[axis].size);
    axes.push_back(axis);
  }

  ArrayRef<Kernel> kernels;
  Ints axes;
  SmallVector<Use> uses;
  /// The most bands that all the axes divide into.
  int64_t finest = 0;
};

} // namespace

Banding chooseBanding(ArrayRef<Kernel> kernels, IsUsedOnlyBy isUsedOnlyBy, const Machine &machine) {
  Banding best;
  double most = 0;
  for (int64_t axis : axisRange(0, kernels.front().axisCount())) {
    if (!canCut(kernels.front(), axis))
      continue;
    for (Chain chain(kernels, axis); chain.grow();)
      if (auto [banding, saved] = chain.cut(isUsedOnlyBy, machine); saved > most)
        std::tie(best, most) = std::tie(banding, saved);
  }
  return best;
}

void keepOneBand(Access &access, const Kernel &kernel, int64_t axis, int64_t count) {
  // Each period shrinks, and places within it stay. With the rows of [2, 8, 4] in four bands, the
  // period of 32 becomes 8, and the strides [32, 4, 1] become [8, 4, 1].
  int64_t period = periodOf(access, kernel, axis);
  auto shorten = [&](int64_t &place) {
    place = place / period * (period / count) + place % period;
  };
  shorten(access.view.offset);
  llvm::for_each(access.strides, shorten);
}

} // namespace benday::planning
