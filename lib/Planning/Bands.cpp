#include "Bands.h"

#include "Tiling.h"

#include <numeric>

namespace benday::planning {

using llvm::divideCeilSigned;

/// The elements from the start of `axis` to its end.
static Size periodOf(const Access &access, const Kernel &kernel, int64_t axis) {
  return access.strides[axis] * kernel.axes[axis].length;
}

/// `place` as a count of whole periods and a rest.
static std::pair<Size, Size> inPeriods(const Size &place, const Size &period) {
  Size whole = place.isFixed() && period.isFixed() ? floorDiv(place, period.fixed())
                                                   : exactQuotient(place, period).value_or(0);
  return {whole, place - whole * period};
}

/// Whether an element's place within the period tells which index of `axis` touches it.
///
/// Take the rows of a dense [2, 8, 4], whose stride is 4 and period 32. The first axis moves by
/// whole periods, and the last reaches 3, which is short of a stride. So the row is (place % 32)
/// / 4. A window of three rows would reach 11, and two indices would touch one element.
static bool keepsIndicesApart(const Access &access, const Kernel &kernel, int64_t axis) {
  Size period = periodOf(access, kernel, axis);
  // A stride is a product of sizes and a number, so no call changes its sign.
  auto mayBeNegative = [](const Size &stride) { return stride.least() < 0 && stride.usual() <= 0; };
  if (period == 0 || access.view.shift || access.view.offset.least() < 0 ||
      llvm::any_of(join({access.strides, access.tableStride}), mayBeNegative))
    return false;
  Size reach =
      inPeriods(access.view.offset, period).second + access.tableStride * (access.tableSize - 1);
  for (int64_t other : axisRange(0, kernel.axisCount()))
    if (other != axis && !exactQuotient(access.strides[other], period))
      reach += access.strides[other] * (kernel.axes[other].length - 1);
  return (access.strides[axis] - reach).least() > 0;
}

std::optional<Size> bytesInTurn(const Access &access, const Kernel &kernel, int64_t axis) {
  if (!keepsIndicesApart(access, kernel, axis))
    return std::nullopt;
  return periodOf(access, kernel, axis) * bytesOf(access.view.element);
}

bool canCut(const Kernel &kernel, int64_t axis) {
  const Axis &cut = kernel.axes[axis];
  // Cutting an inner axis that vectors run along would break every stream into short pieces.
  bool hasLanes = kernel.reductions.empty() ? axis > 0 && axis == kernel.axisCount() - 1
                                            : axis == kernel.schedule.lanes;
  if (cut.reduces || hasLanes)
    return false;
  // A position cannot be moved at run time, and a moved weight could not be packed beforehand.
  return llvm::none_of(kernel.accesses, [&](const Access &access) {
    bool isWeight =
        access.role == Access::Role::Term && access.isInvariant &&
        (kernel.schedule.lanes == Schedule::kNone || access.strides[kernel.schedule.lanes] != 0);
    return access.strides[axis] != 0 && (!access.view.inMemory() || isWeight);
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
      if (canCut(next, axis) && commonFactor(finest, next.axes[axis].length).most() > 1 &&
          matches(next, axis)) {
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
      bool isTransient =
          use.buffer.memory && isUsedOnlyBy(use.buffer.memory, axes.size()) &&
          (use.period.isFixed() || exactQuotient(use.buffer.exactBytes(), use.period));
      handedOn += use.bytes * (isTransient ? 3 : 1);
      if (isTransient)
        banding.transient.push_back(use.buffer.memory);
    }
    int64_t room = machine.cacheBytes - std::min(still, machine.cacheBytes / 2);
    // Half of that is only read at first or written at last, and need not stay.
    if (moving <= 2 * machine.cacheBytes)
      return {};
    int64_t units = Sizes(finest).usual().front();
    banding.units = finest;
    banding.height = heightFor(units, divideCeilSigned(moving, room));
    double count = static_cast<double>(units) / static_cast<double>(banding.height);
    double reread = still > machine.cacheBytes / 4 ? static_cast<double>(still) * (count - 1) : 0;
    double saved = (static_cast<double>(handedOn) - reread) / machine.sharedBytesPerCycle;
    for (auto [kernel, axis] : llvm::zip(kernels, axes)) {
      Kernel band = kernel;
      band.axes[axis] = {kernel.axes[axis].size * banding.height / units, /*reduces=*/false};
      saved += chooseTiling(kernel, machine).cycles - chooseTiling(band, machine).cycles * count;
    }
    return {banding, saved};
  }

private:
  /// The height of at least `fewest` bands.
  int64_t heightFor(int64_t units, int64_t fewest) const {
    // Bands of a size that only a call tells need not divide it. A power of two suits the tiles.
    if (!finest.isFixed())
      return static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(units / fewest, 1)));
    // Threads share the bands if they divide evenly. Their own number must not decide, since other
    // bands have other tiles, which round differently.
    constexpr int64_t kUsualThreads = 4;
    int64_t even = fewest;
    while (even < units && (units % even != 0 || even % std::gcd(units, kUsualThreads) != 0))
      ++even;
    // A short last band costs less than bands that are all far too short, as those of a prime are.
    for (int64_t count = llvm::alignTo(fewest, kUsualThreads); 3 * count < std::min(even, units);
         count += kUsualThreads)
      if (int64_t height = divideCeilSigned(units, count); divideCeilSigned(units, height) == count)
        return height;
    return std::max<int64_t>(units / even, 1);
  }

  /// What the chain does with one buffer.
  struct Use {
    Buffer buffer;
    int64_t bytes = 0;
    int64_t kernels = 0;
    bool isWritten = false;
    /// In bytes. 0 if the bands all read the same, and `kMixed` unless they keep apart in one way.
    Size period;
  };
  static constexpr int64_t kMixed = -1;

  static SmallVector<Use> usesOf(const Kernel &kernel, int64_t axis) {
    SmallVector<Use> found;
    for (const Access &access : kernel.accesses) {
      if (!access.view.inMemory())
        continue;
      Size period =
          access.strides[axis] == 0 ? 0 : bytesInTurn(access, kernel, axis).value_or(kMixed);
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
        if (next.period == 0 || next.period == kMixed || next.period != earlier.period)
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
    finest = commonFactor(finest, kernel.axes[axis].length);
    axes.push_back(axis);
  }

  ArrayRef<Kernel> kernels;
  Ints axes;
  SmallVector<Use> uses;
  /// The most bands that all the axes divide into.
  Size finest;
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

Banding longestBanding(ArrayRef<Kernel> kernels, int64_t axis, IsUsedOnlyBy isUsedOnlyBy,
                       const Machine &machine) {
  Chain chain(kernels, axis);
  while (chain.grow()) {
  }
  return chain.cut(isUsedOnlyBy, machine).first;
}

Size keepOneBand(Access &access, const Kernel &kernel, int64_t axis, const Banding &banding) {
  // Each period shrinks, and places within it stay. With the rows of [2, 8, 4] in four bands, the
  // period of 32 becomes 8, and the strides [32, 4, 1] become [8, 4, 1].
  Size period = periodOf(access, kernel, axis);
  Size shorter = *exactQuotient(period, banding.units) * banding.height;
  auto shorten = [&](Size &place) {
    auto [whole, rest] = inPeriods(place, period);
    place = whole * shorter + rest;
  };
  shorten(access.view.offset);
  llvm::for_each(access.strides, shorten);
  Size elements = floorDiv(access.view.buffer.exactBytes(), bytesOf(access.view.element));
  return shorter *
         (period.isFixed() ? ceilDiv(elements, period.fixed()) : *exactQuotient(elements, period));
}

} // namespace benday::planning
