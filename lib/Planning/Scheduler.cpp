#include "Scheduler.h"

#include "Loops.h"
#include "Outline.h"

namespace benday::planning {

void Scheduler::call(Kernel kernel) {
  // What runs only once is left as plain loops, which are the quickest to compile.
  Tiling tiling = kernel.isConstant ? Tiling() : chooseTiling(kernel, unit);
  SmallVector<Access *> packed;
  for (int64_t index : tiling.packed)
    packed.push_back(&kernel.accesses[index]);
  applyTiling(kernel, tiling, unit);
  // Packed terms will lie however the loops nest, so another term decides that.
  for (Access &access : kernel.withRole(Access::Role::Term)) {
    if (access.view.inMemory() && !llvm::is_contained(packed, &access)) {
      kernel.followLayout(access, /*reducing=*/true);
      break;
    }
  }
  // Operands of one shape, such as the gates' weights, are interleaved into one stream.
  while (!packed.empty()) {
    auto moves = [](const Access *access) {
      return std::tuple(
          llvm::map_to_vector(access->strides, [](int64_t each) { return each != 0; }),
          access->view.element, access->view.buffer.isConstant, access->isInvariant);
    };
    auto shape = moves(packed.front());
    auto *others = std::ranges::stable_partition(packed, [&](Access *each) {
                     return moves(each) == shape;
                   }).begin();
    pack(kernel, ArrayRef(packed.begin(), others));
    packed.erase(packed.begin(), others);
  }
  kernel.mergeAxes(/*reducing=*/true);
  unrollReduction(kernel, unit);
  restartLongSums(kernel);
  if (kernel.step)
    alternatePanels(kernel, unit);
  if (!program.isWithinThread())
    splitAmongThreads(kernel, tiling.cycles, threads);
  outlineAndCall(kernel, program);
}

void Scheduler::copy(const View &from, const View &to) {
  Kernel kernel = Kernel::copying(from, to);
  if (kernel.isEmpty())
    return;
  kernel.followOutput();
  call(std::move(kernel));
}

/// Lays `terms` out in the order in which the kernel reads them:
/// [other parallel axes..., panel, reducing axes..., term, lane].
///
/// With tiles of 16 lanes, two gates whose weights are [3, 20] become one buffer of [2, 3, 2, 16].
/// The second panel holds the last 4 columns, and its other 12 lanes are never read.
void Scheduler::pack(Kernel &kernel, ArrayRef<Access *> terms) {
  int64_t lanes = kernel.schedule.lanes;
  int64_t tile = kernel.schedule.tile[lanes];
  int64_t size = kernel.axes[lanes].size;
  Ints axes = llvm::filter_to_vector<6>(axisRange(0, kernel.axisCount()), [&](int64_t axis) {
    return axis != lanes && terms.front()->strides[axis] != 0;
  });
  Ints shape = llvm::map_to_vector(axes, [&](int64_t axis) { return kernel.axes[axis].size; });
  int64_t panel = std::ssize(axes);
  shape.append({llvm::divideCeilSigned(size, tile), tile, std::ssize(terms)});
  Ints order = axisRange(0, panel);
  order.insert(llvm::find_if(order, [&](int64_t i) { return kernel.axes[axes[i]].reduces; }),
               panel);
  order.append({panel + 2, panel + 1});

  bool isConstant = llvm::all_of(
      terms, [](const Access *term) { return term->view.buffer.isConstant && !term->view.shift; });
  mlir::OpBuilder::InsertionGuard guard(program.builder());
  Operation *loop = program.loopToLeave(terms.front()->view);
  if (loop &&
      llvm::all_of(terms, [&](Access *term) { return program.loopToLeave(term->view) == loop; }))
    program.builder().setInsertionPoint(loop);
  View all = program.allocate(terms.front()->view.element, shape, order, isConstant);
  int64_t panelStride = denseStrides(shape, order)[panel];
  shape.pop_back();

  for (auto [index, term] : llvm::enumerate(terms)) {
    View to = all.narrowed(panel + 2, static_cast<int64_t>(index), 1);
    to = to.with(shape, IntsRef(to.strides).drop_back());
    Ints strides = permute(term->strides, axes);
    strides.append({term->strides[lanes] * tile, term->strides[lanes]});
    View from = term->view.with(shape, strides);
    auto whole = [&](const View &view) { return view.narrowed(panel, 0, size / tile); };
    auto rest = [&](const View &view) {
      return view.narrowed(panel, size / tile, 1).narrowed(panel + 1, 0, size % tile);
    };
    copy(whole(from), whole(to));
    copy(rest(from), rest(to));

    term->view = to;
    term->panelStride = panelStride;
    term->strides[lanes] = 1;
    for (auto [axis, stride] : llvm::zip(axes, to.strides))
      term->strides[axis] = stride;
  }
}

} // namespace benday::planning
