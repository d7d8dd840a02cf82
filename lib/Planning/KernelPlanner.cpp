#include "KernelPlanner.h"

#include "Outline.h"
#include "Tiling.h"

#include "benday/Dialect/Scalar.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace benday {

static Access accessOf(Access::Role role, Value value, const View &view) {
  return {.role = role, .value = value, .view = view, .strides = view.strides};
}

static Access tableOf(Value result, const View &data, int64_t axis) {
  Access table = accessOf(Access::Role::Table, result, data);
  table.tableSize = data.shape[axis];
  table.tableStride = std::exchange(table.strides[axis], 0);
  return table;
}

/// About how many vector instructions `op` takes.
static int64_t instructionsOf(Operation *op) {
  constexpr int64_t kPolynomial = 24;
  constexpr int64_t kDivision = 8;
  if (mlir::isa<ExpOp, Expm1Op, LogOp, Log1pOp, TanhOp, SigmoidOp, ErfOp, SinOp, CosOp, PowOp,
                Atan2Op>(op))
    return kPolynomial;
  return mlir::isa<DivOp, RemOp, SqrtOp, GatherOp>(op) ? kDivision : 1;
}

/// Vectors are as long as suits the widest float, or without one the widest integer.
static int64_t elementBytesOf(KernelOp op) {
  int64_t floats = 0;
  int64_t integers = 4;
  for (Operation &inner : *op.getBody())
    for (Value operand : inner.getOperands()) {
      mlir::Type type = computeTypeOf(elementTypeOf(operand));
      int64_t &widest = type.isInteger() ? integers : floats;
      widest = std::max(widest, bytesOf(type));
    }
  return floats != 0 ? floats : integers;
}

Operation *KernelPlanner::loopToLeave(const View &view) const {
  // Memory from outside a loop is written within it only at places that depend on the step.
  Operation *outermost = nullptr;
  for (Operation *loop = program.builder().getBlock()->getParentOp();
       mlir::isa<mlir::scf::ForOp>(loop); loop = loop->getParentOp()) {
    for (Value value : {view.shift, view.buffer.memory})
      if (value && loop->isAncestor(value.getParentBlock()->getParentOp()))
        return outermost;
    outermost = loop;
  }
  return outermost;
}

Kernel KernelPlanner::describe(KernelOp op, Lookup lookup) const {
  Kernel kernel;
  kernel.elementBytes = elementBytesOf(op);
  kernel.reductions = llvm::to_vector(op.getBody()->getOps<ReduceOp>());
  kernel.addAxes(shapeOf(op.getResult(0)), program.bound(), /*reduce=*/false);
  // From the kernel's axes, the reduced ones last, to those of the reductions' input.
  Ints termAxes;
  if (!kernel.reductions.empty()) {
    ReduceOp first = kernel.reductions.front();
    IntsRef shape = shapeOf(first.getInput());
    kernel.addAxes(permute(shape, first.getAxes()), program.bound(), /*reduce=*/true);
    termAxes = dropAxes(axisRange(0, std::ssize(shape)), first.getAxes());
    llvm::append_range(termAxes, first.getAxes());
    if (std::optional<uint64_t> lanes = first.getLanes())
      kernel.preferredLanes = llvm::find(termAxes, static_cast<int64_t>(*lanes)) - termAxes.begin();
  }

  llvm::DenseSet<Value> seen;
  for (Operation &inner : op.getBody()->without_terminator()) {
    bool isTerm =
        std::ssize(shapeOf(inner.getOperands().back())) > std::ssize(shapeOf(op.getResult(0)));
    auto reduce = mlir::dyn_cast<ReduceOp>(inner);
    bool isFma = reduce && reduce.getCombiner() == Combiner::Sum &&
                 reduce.getInput().getParentBlock() == op.getBody() &&
                 reduce.getInput().getDefiningOp<MulOp>();
    // A term that is converted as it is loaded takes no registers beyond those of the load.
    bool isLoad =
        isTerm && mlir::isa<CastOp>(inner) && inner.getOperand(0).getParentBlock() != op.getBody();
    (isTerm ? kernel.termOps : kernel.resultOps) += isFma || isLoad ? 0 : instructionsOf(&inner);

    size_t first = kernel.accesses.size();
    mlir::ValueRange operands = inner.getOperands();
    if (auto gather = mlir::dyn_cast<GatherOp>(inner)) {
      kernel.accesses.push_back(tableOf(gather, lookup(gather.getData(), true), gather.getAxis()));
      operands = operands.drop_front();
    }
    for (Value operand : operands)
      if (operand.getParentBlock() != op.getBody() && seen.insert(operand).second)
        kernel.accesses.push_back(accessOf(isTerm ? Access::Role::Term : Access::Role::Input,
                                           operand, lookup(operand, false)));
    for (Access &access : llvm::drop_begin(kernel.accesses, first)) {
      if (isTerm)
        access.strides = permute(access.strides, termAxes);
      access.strides.resize(kernel.axisCount(), 0);
      access.isInvariant =
          (access.view.buffer.isConstant && !access.view.shift) || loopToLeave(access.view);
    }
  }
  return kernel;
}

/// The layout of a result with no reduction: that of its largest operand, so that both stream.
static Ints orderOfInputs(const Kernel &kernel) {
  const View *largest = nullptr;
  auto stillAxes = [](const View &view) { return llvm::count(view.strides, 0); };
  for (const Access &access : kernel.withRole(Access::Role::Input))
    if (access.view.inMemory() && (!largest || stillAxes(access.view) < stillAxes(*largest)))
      largest = &access.view;
  return largest ? largest->order() : axisRange(0, kernel.axisCount());
}

SmallVector<View> KernelPlanner::compute(KernelOp op, bool isConstant, Lookup lookup) {
  Kernel kernel = describe(op, lookup);
  kernel.isConstant = isConstant;
  auto yielded = op.getBody()->getTerminator()->getOperands();
  auto addOutput = [&](Value value, const View &place) {
    kernel.accesses.push_back(accessOf(Access::Role::Output, value, place));
    kernel.accesses.back().strides.resize(kernel.axisCount(), 0);
  };
  for (auto [result, value] : llvm::zip(op.getResults(), yielded))
    for (const View &place : placement.wishesFor(result))
      addOutput(value, place);

  // Results that may lie anywhere get the lanes as their innermost axis.
  Ints order = kernel.axesThat(/*reduce=*/false);
  if (kernel.reductions.empty()) {
    order = orderOfInputs(kernel);
  } else if (!isConstant && !llvm::is_contained(shapeOf(op.getResult(0)), 0)) {
    kernel.schedule.lanes = chooseTiling(kernel, unit).lanes;
    std::ranges::stable_partition(order,
                                  [&](int64_t axis) { return axis != kernel.schedule.lanes; });
  }

  SmallVector<View> homes;
  for (auto [result, value] : llvm::zip(op.getResults(), yielded)) {
    homes.push_back(placement.homeOf(result, order));
    if (placement.wishesFor(result).empty())
      addOutput(value, homes.back());
  }
  scheduleAndCall(std::move(kernel));
  return homes;
}

void KernelPlanner::copy(const View &from, const View &to) {
  if (from == to)
    return;
  Kernel kernel;
  kernel.addAxes(to.shape, program.bound(), /*reduce=*/false);
  kernel.accesses = {accessOf(Access::Role::Input, {}, from),
                     accessOf(Access::Role::Output, {}, to)};
  kernel.elementBytes = std::max<int64_t>(bytesOf(to.element), 4);
  kernel.isConstant = to.buffer.isConstant;
  scheduleAndCall(std::move(kernel));
}

void KernelPlanner::scatter(ScatterOp op, const View &result, Lookup lookup) {
  if (llvm::is_contained(shapeOf(op.getIndices()), 0))
    return;
  Kernel kernel;
  kernel.scatter = op;
  kernel.isConstant = result.buffer.isConstant;
  // Updates may meet in one place, so they run in order, as the steps of a reduction do.
  kernel.addAxes(shapeOf(op.getIndices()), program.bound(), /*reduce=*/true);
  kernel.accesses = {accessOf(Access::Role::Input, op.getIndices(), lookup(op.getIndices(), false)),
                     accessOf(Access::Role::Input, op.getUpdates(), lookup(op.getUpdates(), false)),
                     tableOf(op, result, op.getAxis())};
  kernel.mergeAxes(/*reducing=*/true);
  kernel.schedule.tile.assign(kernel.axisCount(), 1);
  // Those of one index and neighbouring places cannot meet.
  int64_t last = kernel.axisCount() - 1;
  if (last >= 0 && !kernel.isConstant && kernel.accesses.front().strides[last] == 0 &&
      kernel.accesses.back().strides[last] == 1) {
    kernel.schedule.lanes = last;
    kernel.schedule.width = unit.vectorBytes / std::max<int64_t>(bytesOf(result.element), 4);
    kernel.schedule.tile[last] = kernel.schedule.width;
  }
  outlineAndCall(kernel, program);
}

/// Nests the parallel or the reducing loops as the axes of `access` nest in memory.
static void followLayout(Kernel &kernel, const Access &access, bool reducing) {
  Ints order = axisRange(0, kernel.axisCount());
  Ints places = kernel.axesThat(reducing);
  Ints sorted = places;
  std::ranges::stable_sort(sorted, std::greater(),
                           [&](int64_t axis) { return std::abs(access.strides[axis]); });
  for (auto [place, axis] : llvm::zip(places, sorted))
    order[place] = axis;
  kernel.reorder(order);
}

void KernelPlanner::scheduleAndCall(Kernel kernel) {
  if (llvm::any_of(kernel.axes, [](const Axis &axis) { return axis.size == 0; }))
    return;
  followLayout(kernel, *kernel.withRole(Access::Role::Output).begin(), /*reducing=*/false);
  kernel.mergeAxes(/*reducing=*/false);

  // What runs only once is left as plain loops, which are the quickest to compile.
  Tiling tiling = kernel.isConstant ? Tiling() : chooseTiling(kernel, unit);
  SmallVector<Access *> packed;
  for (int64_t index : tiling.packed)
    packed.push_back(&kernel.accesses[index]);
  applyTiling(kernel, tiling, unit);
  // Packed terms will lie however the loops nest, so another term decides that.
  for (Access &access : kernel.withRole(Access::Role::Term)) {
    if (access.view.inMemory() && !llvm::is_contained(packed, &access)) {
      followLayout(kernel, access, /*reducing=*/true);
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
  splitAmongThreads(kernel, tiling.cycles, threads);
  outlineAndCall(kernel, program);
}

/// Lays `terms` out in the order in which the kernel reads them:
/// [other parallel axes..., panel, reducing axes..., term, lane].
void KernelPlanner::pack(Kernel &kernel, ArrayRef<Access *> terms) {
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
  Operation *loop = loopToLeave(terms.front()->view);
  if (loop && llvm::all_of(terms, [&](Access *term) { return loopToLeave(term->view) == loop; }))
    program.builder().setInsertionPoint(loop);
  View all = program.allocate(terms.front()->view.element, shape, order, isConstant);
  int64_t panelStride = denseStrides(shape, program.bound(), order)[panel];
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

} // namespace benday
