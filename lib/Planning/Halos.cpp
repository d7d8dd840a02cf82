#include "Halos.h"

#include "Tiling.h"

#include <numeric>

namespace benday::planning {

/// The kernel's access to `memory`, if it has just one, and all its places are plain numbers.
static const Access *onlyAccessTo(Value memory, const Kernel &kernel) {
  auto touches = [&](const Access &access) { return access.view.buffer.memory == memory; };
  if (llvm::count_if(kernel.accesses, touches) != 1 ||
      !llvm::all_of(kernel.axes, std::mem_fn(&Axis::isFixed)))
    return nullptr;
  const Access &access = *llvm::find_if(kernel.accesses, touches);
  bool isPlain = llvm::all_of(join({access.strides, access.view.offset}), [](const Size &place) {
    return place.isFixed() && place.fixed() >= 0;
  });
  return isPlain && !access.view.shift ? &access : nullptr;
}

/// Among the reducing axes or the others, the one along which `access` moves furthest.
static std::optional<int64_t> outermostAxis(const Access &access, const Kernel &kernel,
                                            bool reduces) {
  std::optional<int64_t> found;
  for (int64_t axis : kernel.axesThat(reduces))
    if (access.strides[axis].fixed() > (found ? access.strides[*found].fixed() : 0))
      found = axis;
  return found;
}

/// How far `access` moves while `axis` stands still.
static int64_t reachBeside(const Access &access, const Kernel &kernel,
                           std::optional<int64_t> axis) {
  int64_t reach = 0;
  for (int64_t other : axisRange(0, kernel.axisCount()))
    reach += other == axis ? 0 : access.strides[other].fixed() * (kernel.axes[other].size - 1);
  return reach;
}

/// Nothing unless the kernel can write any of its rows without the others.
static std::optional<Halo::Writer> writerOf(const Kernel &kernel, const Access &access,
                                            int64_t pitch) {
  int64_t offset = access.view.offset.fixed();
  Halo::Writer writer{.first = offset / pitch};
  if (offset % pitch + reachBeside(access, kernel, std::nullopt) < pitch)
    return writer;
  std::optional<int64_t> axis = outermostAxis(access, kernel, /*reduces=*/false);
  if (!axis || !canCut(kernel, *axis))
    return std::nullopt;
  int64_t stride = access.strides[*axis].fixed(), size = kernel.axes[*axis].size;
  if (pitch % stride != 0 || size * stride % pitch != 0 ||
      offset % pitch + reachBeside(access, kernel, axis) >= stride)
    return std::nullopt;
  return Halo::Writer{writer.first, size * stride / pitch, axis, pitch / stride};
}

std::optional<Halo> findHalo(ArrayRef<Kernel> kernels, IsUsedOnlyBy isUsedOnlyBy,
                             const Machine &machine) {
  auto outputsOf = [](const Kernel &kernel) { return kernel.withRole(Access::Role::Output); };
  const Buffer &buffer = outputsOf(kernels.front()).begin()->view.buffer;
  if (!buffer.memory || !buffer.exactBytes().isFixed() || buffer.bytes() <= machine.cacheBytes)
    return std::nullopt;
  ArrayRef<Kernel> writers = kernels.take_while([&](const Kernel &kernel) {
    const Access *access = onlyAccessTo(buffer.memory, kernel);
    return access && access->role == Access::Role::Output &&
           llvm::hasSingleElement(outputsOf(kernel));
  });
  ArrayRef<Kernel> readers = kernels.drop_front(writers.size());
  const Access *window = readers.empty() ? nullptr : onlyAccessTo(buffer.memory, readers.front());
  if (writers.empty() || !window || window->role != Access::Role::Term ||
      !isUsedOnlyBy(buffer.memory, writers.size() + 1))
    return std::nullopt;
  std::optional<int64_t> rows = outermostAxis(*window, readers.front(), /*reduces=*/false),
                         taps = outermostAxis(*window, readers.front(), /*reduces=*/true);
  if (!rows || !taps || !canCut(readers.front(), *rows))
    return std::nullopt;

  int64_t stride = window->strides[*rows].fixed();
  Halo halo{.memory = buffer.memory, .pitch = std::gcd(stride, window->strides[*taps].fixed())};
  halo.rowsPerIndex = stride / halo.pitch;
  halo.windowRows =
      (window->view.offset.fixed() + reachBeside(*window, readers.front(), rows)) / halo.pitch + 1;
  if (halo.windowRows <= halo.rowsPerIndex)
    return std::nullopt;
  for (const Kernel &kernel : writers) {
    const Access &access = *outputsOf(kernel).begin();
    std::optional<Halo::Writer> writer = writerOf(kernel, access, halo.pitch);
    if (!writer || access.view.element != window->view.element)
      return std::nullopt;
    halo.writers.push_back(*writer);
  }

  // What the writers read must stay as it is while the bands run.
  readers = readers.take_while([&](const Kernel &reader) {
    return llvm::none_of(outputsOf(reader), [&](const Access &output) {
      return llvm::any_of(writers, [&](const Kernel &writer) {
        return writer.bytesTouchedIn(output.view.buffer) != 0;
      });
    });
  });
  if (readers.empty())
    return std::nullopt;
  auto isUsedOnlyByReaders = [&](Value memory, size_t count) {
    return isUsedOnlyBy(memory, writers.size() + count);
  };
  halo.banding = longestBanding(readers, *rows, isUsedOnlyByReaders, machine);
  if (halo.banding.axes.empty())
    return std::nullopt;

  // Memory that is written anew is first fetched, then written back, and at last read.
  double saved = 3 * static_cast<double>(buffer.bytes()) / machine.sharedBytesPerCycle;
  int64_t bands = halo.banding.units.fixed() / halo.banding.height;
  double repeated = chooseTiling(kernels.front(), machine).cycles *
                    static_cast<double>((bands - 1) * (halo.windowRows - halo.rowsPerIndex)) /
                    static_cast<double>(halo.writers.front().count);
  // The fetching partly overlaps the arithmetic.
  constexpr double kMargin = 4;
  return saved > kMargin * repeated ? std::optional(halo) : std::nullopt;
}

} // namespace benday::planning
