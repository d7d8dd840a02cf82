#include "Kernel.h"

#include "benday/Support/Error.h"

namespace benday {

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

void Kernel::addAxes(IntsRef shape, int64_t bound, bool reduce) {
  for (int64_t size : shape)
    axes.push_back(size == kExtent ? Axis{bound, 1, reduce} : Axis{size, 0, reduce});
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
    if (isMine && axes[outer].size == 1 && axes[outer].perExtent == 0)
      continue;
    int64_t inner = kept.empty() ? outer : kept.back();
    bool merges = isMine && inner != outer && axes[inner].reduces == reducing &&
                  axes[inner].perExtent == 0 && llvm::all_of(accesses, [&](const Access &access) {
                    return access.strides[outer] == access.strides[inner] * axes[inner].size;
                  });
    if (!merges) {
      kept.push_back(outer);
      continue;
    }
    axes[inner].perExtent = axes[outer].perExtent * axes[inner].size;
    axes[inner].size *= axes[outer].size;
    for (int64_t *axis : {&preferredLanes, &schedule.lanes})
      if (*axis == outer)
        *axis = inner;
  }
  std::ranges::reverse(kept);
  reorder(kept);
}

} // namespace benday
