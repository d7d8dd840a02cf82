#include "Kernel.h"

#include "benday/Support/Error.h"

namespace benday::planning {

Kernel Kernel::copying(const View &from, const View &to) {
  Kernel kernel;
  kernel.addAxes(to.shape, /*reduce=*/false);
  kernel.accesses = {{.role = Access::Role::Input, .view = from, .strides = from.strides},
                     {.role = Access::Role::Output, .view = to, .strides = to.strides}};
  kernel.elementBytes = std::max<int64_t>(bytesOf(to.element), 4);
  kernel.isConstant = to.buffer.isConstant;
  return kernel;
}

bool Kernel::isEmpty() const {
  return llvm::any_of(axes, [](const Axis &axis) { return axis.size == 0; });
}

Ints Kernel::axesThat(bool reduce) const {
  return llvm::filter_to_vector<6>(axisRange(0, axisCount()),
                                   [&](int64_t axis) { return axes[axis].reduces == reduce; });
}

std::string Kernel::describe() const {
  std::string result;
  for (int64_t axis : axisRange(0, axisCount())) {
    bool opensSum = axes[axis].reduces && (axis == 0 || !axes[axis - 1].reduces);
    result += text(opensSum ? " sum " : " x ", axes[axis].size);
    if (schedule.tile[axis] > 1)
      result += text("/", schedule.tile[axis], axis == schedule.lanes ? "v" : "");
  }
  return text("[", llvm::StringRef(result).ltrim(" x").str(), "]");
}

int64_t Kernel::flops() const {
  int64_t total =
      2 * llvm::count_if(reductions, [](ReduceOp reduce) {
        return reduce.getCombiner() == Combiner::Sum && reduce.getInput().getDefiningOp<MulOp>();
      });
  for (const Axis &axis : axes)
    total *= axis.size;
  return total;
}

int64_t Kernel::bytesTouched(const Access &access, IntsRef fixed) const {
  // Windows overlap, so there may be fewer elements than indices.
  int64_t indices = 1, span = access.panelStride == 0 ? 1 : INT64_MAX / 2;
  for (int64_t axis : dropAxes(axisRange(0, axisCount()), fixed)) {
    indices *= access.strides[axis] == 0 ? 1 : axes[axis].size;
    span += std::abs(access.strides[axis]) * (axes[axis].size - 1);
  }
  return access.view.inMemory() ? std::min(indices, span) * bytesOf(access.view.element) : 0;
}

int64_t Kernel::bytesTouchedIn(const Buffer &buffer) const {
  int64_t total = 0;
  for (const Access &access : accesses)
    total += access.view.buffer == buffer ? bytesTouched(access) : 0;
  return buffer.memory ? std::min(total, buffer.bytes()) : total;
}

void Kernel::addAxes(const Sizes &shape, bool reduce) {
  for (const Size &size : shape)
    axes.emplace_back(size, reduce);
}

void Kernel::reorder(IntsRef order) {
  axes = llvm::map_to_vector(order, [&](int64_t axis) { return axes[axis]; });
  for (Access &access : accesses)
    access.strides = permute(access.strides, order);
  if (!schedule.tile.empty())
    schedule.tile = permute(schedule.tile, order);
  for (int64_t *axis : {&preferredLanes, &schedule.lanes, &schedule.split}) {
    const int64_t *found = llvm::find(order, *axis);
    *axis = found == order.end() ? Schedule::kNone : found - order.begin();
  }
}

void Kernel::mergeAxes(bool reducing) {
  Ints kept;
  for (int64_t outer = axisCount() - 1; outer >= 0; --outer) {
    bool isMine = axes[outer].reduces == reducing;
    if (isMine && axes[outer].length == 1)
      continue;
    int64_t inner = kept.empty() ? outer : kept.back();
    bool merges = isMine && inner != outer && axes[inner].reduces == reducing &&
                  axes[inner].isFixed() && llvm::all_of(accesses, [&](const Access &access) {
                    return access.strides[outer] == access.strides[inner] * axes[inner].size;
                  });
    if (!merges) {
      kept.push_back(outer);
      continue;
    }
    axes[inner] = {axes[outer].length * axes[inner].length, reducing};
    for (int64_t *axis : {&preferredLanes, &schedule.lanes})
      if (*axis == outer)
        *axis = inner;
  }
  std::ranges::reverse(kept);
  reorder(kept);
}

void Kernel::followLayout(const Access &access, bool reducing) {
  Ints order = axisRange(0, axisCount());
  Ints places = axesThat(reducing);
  Ints sorted = places;
  std::ranges::stable_sort(sorted, std::greater(),
                           [&](int64_t axis) { return std::abs(access.strides[axis]); });
  for (auto [place, axis] : llvm::zip(places, sorted))
    order[place] = axis;
  reorder(order);
}

void Kernel::followOutput() {
  followLayout(*withRole(Access::Role::Output).begin(), /*reducing=*/false);
  mergeAxes(/*reducing=*/false);
}

} // namespace benday::planning
