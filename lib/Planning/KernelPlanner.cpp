#include "KernelPlanner.h"

#include "Outline.h"
#include "Tiling.h"

#include "benday/Dialect/Scalar.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace benday::planning {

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

Kernel KernelPlanner::describe(KernelOp op, Lookup lookup) const {
  Kernel kernel;
  kernel.elementBytes = elementBytesOf(op);
  kernel.reductions = llvm::to_vector(op.getBody()->getOps<ReduceOp>());
  kernel.addAxes(shapeOf(op.getResult(0)), /*reduce=*/false);
  // From the kernel's axes, the reduced ones last, to those of the reductions' input.
  Ints termAxes;
  if (!kernel.reductions.empty()) {
    ReduceOp first = kernel.reductions.front();
    Sizes shape = shapeOf(first.getInput());
    if (llvm::is_contained(permute(shape, first.getAxes()), 0))
      refuse("a reduction of no elements cannot be lowered; run --benday-decompose first");
    kernel.addAxes(permute(shape, first.getAxes()), /*reduce=*/true);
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
      access.isInvariant = program.isInvariant(access.view);
    }
  }
  return kernel;
}

/// The layout of a result with no reduction: that of its largest operand, so that both stream.
static Ints orderOfInputs(const Kernel &kernel) {
  const View *largest = nullptr;
  auto stillAxes = [](const View &view) { return llvm::count(view.strides, 0); };
  for (const Access &access : kernel.accesses)
    if (access.role != Access::Role::Output && access.view.inMemory() &&
        (!largest || stillAxes(access.view) < stillAxes(*largest)))
      largest = &access.view;
  return largest ? largest->order() : axisRange(0, kernel.axisCount());
}

SmallVector<View> KernelPlanner::compute(KernelOp op, bool isConstant, Lookup lookup) {
  Kernel kernel = describe(op, lookup);
  kernel.isConstant = isConstant;
  if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(program.builder().getBlock()->getParentOp());
      loop && !isConstant)
    kernel.step = loop.getInductionVar();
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
  std::vector<std::pair<View, View>> detours = divertNarrowResults(kernel, order);
  queue.add(std::move(kernel));
  for (const auto &[from, to] : detours)
    copy(from, to);
  return homes;
}

/// A convolution has its channels in the lanes, so it stores into [N, C, H, W] lane by lane. For
/// elements of one or two bytes that takes LLVM very long, and is slower than transposing later.
std::vector<std::pair<View, View>> KernelPlanner::divertNarrowResults(Kernel &kernel,
                                                                      IntsRef order) {
  int64_t lanes = kernel.schedule.lanes;
  std::vector<std::pair<View, View>> detours;
  if (lanes == Schedule::kNone || kernel.axes[lanes].reduces)
    return detours;
  for (Access &output : kernel.withRole(Access::Role::Output)) {
    if (output.strides[lanes] == 1 || bytesOf(output.view.element) >= 4)
      continue;
    View scratch =
        program.allocate(output.view.element, output.view.shape, order, /*isConstant=*/false);
    detours.emplace_back(scratch, std::exchange(output.view, scratch));
    llvm::copy(scratch.strides, output.strides.begin());
  }
  return detours;
}

void KernelPlanner::copy(const View &from, const View &to) {
  if (from != to)
    queue.add(Kernel::copying(from, to));
}

void KernelPlanner::scatter(ScatterOp op, const View &result, Lookup lookup) {
  if (llvm::is_contained(shapeOf(op.getIndices()), 0))
    return;
  Kernel kernel;
  kernel.scatter = op;
  kernel.isConstant = result.buffer.isConstant;
  // Updates may meet in one place, so they run in order, as the steps of a reduction do.
  kernel.addAxes(shapeOf(op.getIndices()), /*reduce=*/true);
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

} // namespace benday::planning
