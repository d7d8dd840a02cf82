#include "NestWriter.h"

#include "benday/Planning/Passes.h"

namespace benday {

using namespace planning;

#define GEN_PASS_DEF_PACKPASS
#include "benday/Planning/Passes.h.inc"

/// Has `terms` read a copy in float32 of their `packed` weights.
static void widen(Program &program, const View &packed, ArrayRef<Access *> terms) {
  mlir::Type real = program.builder().getF32Type();
  View wide = program.allocate(real, product(packed.shape), {}, /*isConstant=*/false);
  NestWriter(program).copy(packed.with(wide.shape, wide.strides), wide);
  for (Access *term : terms) {
    std::tie(term->view.buffer, term->view.element) = std::tie(wide.buffer, real);
    term->op->getResult(0).setType(tensorType({}, real));
    for (Operation *widening : llvm::to_vector(term->op->getUsers())) {
      widening->replaceAllUsesWith(term->op);
      widening->erase();
    }
  }
}

/// Lays `terms` out in the order in which the kernel reads them:
/// [other parallel axes..., panel, reducing axes..., term, lane].
///
/// With tiles of 16 lanes, two gates whose weights are [3, 20] become one buffer of [2, 3, 2, 16].
/// The second panel holds the last 4 columns, and its other 12 lanes are never read.
static void pack(Program &program, Kernel &kernel, ArrayRef<Access *> terms) {
  int64_t lanes = kernel.schedule.lanes;
  int64_t tile = kernel.schedule.tile[lanes];
  Size size = kernel.axes[lanes].length, wholePanels = floorDiv(size, tile);
  Ints axes = llvm::filter_to_vector<6>(axisRange(0, kernel.axisCount()), [&](int64_t axis) {
    return axis != lanes && terms.front()->strides[axis] != 0;
  });
  Sizes shape = llvm::map_to_vector(axes, [&](int64_t axis) { return kernel.axes[axis].length; });
  int64_t panel = std::ssize(axes);
  shape.insert(shape.end(), {ceilDiv(size, tile), tile, std::ssize(terms)});
  Ints order = axisRange(0, panel);
  order.insert(llvm::find_if(order, [&](int64_t i) { return kernel.axes[axes[i]].reduces; }),
               panel);
  order.append({panel + 2, panel + 1});

  bool isConstant = !kernel.isConstant && llvm::all_of(terms, [&](const Access *term) {
    return isKnownBeforehand(kernel, *term);
  });
  mlir::OpBuilder::InsertionGuard guard(program.builder());
  Operation *loop = loopToLeave(kernel, *terms.front());
  if (loop && llvm::all_of(terms, [&](Access *term) { return loopToLeave(kernel, *term) == loop; }))
    program.builder().setInsertionPoint(loop);
  View all = program.allocate(terms.front()->view.element, shape, order, isConstant);
  Size panelStride = denseStrides(shape, order)[panel];
  shape.pop_back();

  for (auto [index, term] : llvm::enumerate(terms)) {
    View to = all.narrowed(panel + 2, static_cast<int64_t>(index), 1);
    to = to.with(shape, to.strides.drop_back());
    Sizes strides =
        join({permute(term->strides, axes), {term->strides[lanes] * tile, term->strides[lanes]}});
    View from = term->view.with(shape, strides);
    auto whole = [&](const View &view) { return view.narrowed(panel, 0, wholePanels); };
    auto rest = [&](const View &view) {
      return view.narrowed(panel, wholePanels, 1).narrowed(panel + 1, 0, size - wholePanels * tile);
    };
    NestWriter(program).copy(whole(from), whole(to));
    NestWriter(program).copy(rest(from), rest(to));

    term->view = to;
    term->isToPack = false;
    term->panelStride = panelStride;
    term->strides[lanes] = 1;
    for (auto [axis, stride] : llvm::zip(axes, to.strides))
      term->strides[axis] = stride;
  }
  if (llvm::all_of(terms, [](const Access *term) { return term->isToWiden; }))
    widen(program, all, terms);
}

/// Terms that agree in this, such as the weights of gates, are interleaved into one stream.
static auto kindOf(const Access *term) {
  return std::tuple(llvm::map_to_vector(term->strides, [](const Size &each) { return each != 0; }),
                    term->view.element, term->view.buffer.isConstant, term->isInvariant);
}

namespace {

struct PackPass : impl::PackPassBase<PackPass> {
  void transform(Program &program) override {
    program.forEachNest([&](Kernel &kernel) {
      for (const Access &first : kernel.accesses) {
        if (!first.isToPack)
          continue;
        SmallVector<Access *> alike;
        for (Access &term : kernel.accesses)
          if (term.isToPack && kindOf(&term) == kindOf(&first))
            alike.push_back(&term);
        pack(program, kernel, alike);
      }
    });
  }
};

} // namespace
} // namespace benday
