#include "Kernel.h"

#include "Globals.h"

#include "benday/Dialect/Scalar.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/TypeSwitch.h"

namespace benday::planning {

/// All that says which elements `access` touches.
static Sizes footprintOf(const Kernel &kernel, const Access &access) {
  Sizes sizes{access.view.offset};
  for (auto [axis, stride] : llvm::zip(kernel.axes, access.strides))
    if (stride != 0)
      sizes.insert(sizes.end(), {axis.length, stride});
  return sizes;
}

bool isKnownBeforehand(const Kernel &kernel, const Access &access) {
  return access.view.buffer.isConstant && !access.view.shift &&
         footprintOf(kernel, access).isFixed();
}

Operation *loopToLeave(const Kernel &kernel, const Access &access) {
  // Memory from outside a loop is written within it only at places that depend on the step.
  SmallVector<Value> changing{access.view.shift, access.view.buffer.memory};
  NestOp nest = kernel.op;
  if (std::optional<SizesAttr> symbols = nest.getSymbols()) {
    std::vector<Symbol> used = footprintOf(kernel, access).symbols();
    for (auto [symbol, value] : llvm::zip(symbols->getSizes(), nest.getValues()))
      if (llvm::is_contained(used, *symbol.asSymbol()))
        changing.push_back(value);
  }
  Operation *outermost = nullptr;
  for (Operation *loop = nest->getParentOp(); mlir::isa<scf::ForOp, scf::ParallelOp>(loop);
       loop = loop->getParentOp()) {
    for (Value value : changing)
      if (value && loop->isAncestor(value.getParentBlock()->getParentOp()))
        return outermost;
    outermost = loop;
  }
  return outermost;
}

template <typename Op>
static void readPlace(Op op, Access &access, const mlir::SymbolTable &globals) {
  Buffer &buffer = access.view.buffer;
  buffer.memory = op.getMemory();
  if (std::optional<llvm::StringRef> name = op.getGlobal()) {
    buffer.global = globals.lookup<memref::GlobalOp>(*name);
    if (!buffer.global)
      refuse("there is no memref.global @", name->str());
    buffer.isConstant = !buffer.global->hasAttr(kStateAttr);
  }
  access.view.shift = op.getShift();
  access.view.offset = op.getOffset();
  access.strides = op.getStrides();
  if constexpr (llvm::is_one_of<Op, ReadAtOp, WriteAtOp>::value) {
    access.role = Access::Role::Table;
    access.tableSize = op.getLength().getSizes().front();
    access.tableStride = op.getSpacing();
  } else if constexpr (std::is_same_v<Op, ReadOp>) {
    access.isToPack = op.getToPack();
    access.panelStride = op.getPanelStride();
  } else {
    access.role = Access::Role::Output;
  }
}

/// Nothing for an op that only computes.
static std::optional<Access> accessOf(Operation *op, bool isTerm, int64_t axisCount,
                                      const mlir::SymbolTable &globals) {
  Access access{.role = isTerm ? Access::Role::Term : Access::Role::Input,
                .op = op,
                .strides = Sizes(axisCount, 0)};
  View &view = access.view;
  view.element = elementTypeOf(op->getNumResults() > 0 ? op->getResult(0) : op->getOperand(0));
  llvm::TypeSwitch<Operation *>(op)
      .Case<ReadOp, WriteOp, ReadAtOp, WriteAtOp>(
          [&](auto each) { readPlace(each, access, globals); })
      .Case([&](PositionOp position) {
        view.source = View::Source::Position;
        view.offset = position.getOffset();
        access.strides = position.getStrides();
      })
      .Case([&](ConstantOp constant) {
        view.source = View::Source::Splat;
        view.splat = splatOf(constant);
      })
      .Case([&](ExtentOp number) {
        view.source = View::Source::Extent;
        view.number = number.getSize();
      })
      .Default([&](Operation *) { access.op = nullptr; });
  return access.op ? std::optional(access) : std::nullopt;
}

/// Whether `op` is a step from what is loaded to the number that it stands for.
static bool decodesLoad(Operation *op) {
  if (!mlir::isa<CastOp, DequantizeOp, AndOp, ShiftRightOp>(op))
    return false;
  Operation *source = op->getOperand(0).getDefiningOp();
  return mlir::isa<ReadOp, PositionOp, ConstantOp, ExtentOp>(source) || decodesLoad(source);
}

/// About how many vector instructions `op` takes.
static int64_t instructionsOf(Operation *op, bool isTerm, const Machine &machine) {
  constexpr int64_t kQuantizeOps = 5, kDequantizeOps = 3;
  if (mlir::isa<ExpOp, Expm1Op, LogOp, Log1pOp, TanhOp, SigmoidOp, ErfOp, SinOp, CosOp, PowOp,
                Atan2Op>(op))
    return machine.polynomialOps;
  if (mlir::isa<DivOp, RemOp, SqrtOp, ReadAtOp>(op))
    return machine.divisionOps;
  if (auto sum = mlir::dyn_cast<AccumulateOp>(op))
    return isSumOfProducts(sum) ? 0 : 1;
  if (mlir::isa<QuantizeOp>(op))
    return kQuantizeOps;
  // A term that is converted as it is loaded takes no registers beyond those of the load.
  if (isTerm && decodesLoad(op) && !decodesLoad(op->getOperand(0).getDefiningOp()) &&
      llvm::all_of(op->getOperands().drop_front(), splatOf))
    return 0;
  return mlir::isa<DequantizeOp>(op) ? kDequantizeOps : isElementwise(op) ? 1 : 0;
}

static bool paysToWiden(const Kernel &kernel, const Access &access, const Machine &machine) {
  auto isWidening = [](Operation *op) {
    return mlir::isa<CastOp>(op) && elementTypeOf(op->getResult(0)).isF32();
  };
  if (machine.bfloatReaders == 1 || access.role != Access::Role::Term ||
      !access.view.element.isBF16() || !isKnownBeforehand(kernel, access) ||
      !llvm::all_of(access.op->getUsers(), isWidening))
    return false;
  double readers = kernel.reuseOf(access);
  // A loop without steps is one over bands, of which there are many.
  if (Operation *loop = loopToLeave(kernel, access)) {
    auto steps = loop->getAttrOfType<SizesAttr>(kStepsAttr);
    readers *=
        static_cast<double>(steps ? steps.getSizes().front().usual() : machine.bfloatReaders);
  }
  return readers >= static_cast<double>(machine.bfloatReaders);
}

Kernel Kernel::read(NestOp op, const mlir::SymbolTable &globals, const Machine &machine) {
  Kernel kernel{.op = op,
                .reductions = llvm::to_vector(op.getBody()->getOps<AccumulateOp>()),
                .isConstant = op->getParentOfType<func::FuncOp>().getName() == kPrepareFunction,
                .schedule = Schedule::of(op.getScheduleAttr())};
  for (auto [sizes, reduces] : {std::pair(op.getParallel(), false), {op.getReducingAttr(), true}})
    for (const Size &size : sizes ? sizes.getSizes() : Sizes())
      kernel.axes.emplace_back(size, reduces);
  // Vectors are as long as suits the widest float, or without one the widest integer.
  int64_t floats = 0, integers = 4;
  llvm::DenseSet<Operation *> terms = op.findTerms();
  for (Operation &inner : *op.getBody()) {
    bool isTerm = terms.contains(&inner);
    int64_t &ops = !isTerm               ? kernel.resultOps
                   : decodesLoad(&inner) ? kernel.decodeOps
                                         : kernel.termOps;
    ops += instructionsOf(&inner, isTerm, machine);
    if (std::optional<Access> access = accessOf(&inner, isTerm, kernel.axisCount(), globals))
      kernel.accesses.push_back(*access);
    for (Value result : inner.getResults()) {
      mlir::Type type = computeTypeOf(elementTypeOf(result));
      int64_t &widest = type.isInteger() ? integers : floats;
      widest = std::max(widest, bytesOf(type));
    }
    if (mlir::isa<DotOp>(inner) && elementTypeOf(inner.getResult(0)).isInteger()) {
      kernel.addsApart = machine.dotUnit->addsApart();
      kernel.wordParts = machine.dotUnit->parts();
    }
    kernel.scatter = mlir::dyn_cast<WriteAtOp>(inner);
  }
  for (Access &access : kernel.accesses) {
    access.isInvariant = isKnownBeforehand(kernel, access) || loopToLeave(kernel, access);
    access.isToWiden = paysToWiden(kernel, access, machine);
  }
  bool sumsIntegers =
      !kernel.reductions.empty() && elementTypeOf(kernel.reductions.front()).isInteger();
  kernel.registers =
      sumsIntegers && !machine.hasVectors() ? machine.integerRegisters : machine.registers;
  kernel.elementBytes = floats != 0 ? floats : integers;
  kernel.widensFloats = !sumsIntegers && machine.hasVectors() &&
                        llvm::any_of(kernel.withRole(Access::Role::Term), [&](const Access &term) {
                          return term.view.inMemory() && !term.isToWiden &&
                                 bytesOf(term.view.element) < kernel.elementBytes;
                        });
  return kernel;
}

void Kernel::store() const {
  NestOp nest = op;
  Sizes parallel, reducing;
  for (const Axis &axis : axes)
    (axis.reduces ? reducing : parallel).push_back(axis.length);
  nest.setParallelAttr(SizesAttr::get(nest.getContext(), parallel));
  nest.setReducingAttr(reducing.empty() ? nullptr : SizesAttr::get(nest.getContext(), reducing));
  nest.setScheduleAttr(schedule.toAttribute(nest.getContext()));
  for (const Access &access : accesses) {
    llvm::TypeSwitch<Operation *>(access.op)
        .Case<ReadOp, WriteOp, ReadAtOp, WriteAtOp>(
            [&](auto each) { setPlace(each, access.view, access.strides); })
        .Case([&](PositionOp position) { position.setStrides(access.strides); });
    if (auto read = mlir::dyn_cast<ReadOp>(access.op)) {
      read.setToPack(access.isToPack);
      read.setPanelStride(access.panelStride);
    }
  }
}

void requireReady(const Kernel &kernel) {
  if (!kernel.isTiled())
    refuse("this nest has no tile; run --benday-tile first");
  if (std::ranges::any_of(kernel.accesses, &Access::isToPack))
    refuse("this nest has terms to pack; run --benday-pack first");
}

bool Kernel::isEmpty() const {
  return llvm::any_of(axes, [](const Axis &axis) { return axis.length.most() <= 0; });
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

bool Kernel::variesAlong(Value value, int64_t axis) const {
  llvm::SetVector<Operation *> sources(llvm::from_range, ArrayRef(value.getDefiningOp()));
  for (size_t i = 0; i < sources.size(); ++i)
    for (Value operand : sources[i]->getOperands())
      if (operand.getParentBlock() == value.getParentBlock())
        sources.insert(operand.getDefiningOp());
  return llvm::any_of(accesses, [&](const Access &access) {
    return access.strides[axis] != 0 && sources.contains(access.op);
  });
}

int64_t Kernel::flops() const {
  int64_t total = 0;
  for (AccumulateOp sum : llvm::make_filter_range(reductions, isSumOfProducts)) {
    auto words = sum.getTerm().getDefiningOp<DotOp>();
    // The words of a depthwise convolution are widened bytes, and hold one term each.
    bool isFull = words && words.getLhs().getDefiningOp<ReadOp>();
    total += isFull ? 2 * static_cast<int64_t>(words.getTerms()) : 2;
  }
  for (const Axis &axis : axes)
    total *= axis.size;
  return total;
}

double Kernel::reuseOf(const Access &access) const {
  double reuse = 1;
  for (auto [axis, stride] : llvm::zip(axes, access.strides))
    reuse *= stride == 0 ? static_cast<double>(axis.size) : 1;
  return reuse;
}

int64_t Kernel::bytesTouched(const Access &access, IntsRef fixed) const {
  // Windows overlap, so there may be fewer elements than indices.
  int64_t indices = 1, span = access.panelStride == 0 ? 1 : INT64_MAX / 2;
  for (int64_t axis : dropAxes(axisRange(0, axisCount()), fixed)) {
    indices *= access.strides[axis] == 0 ? 1 : axes[axis].size;
    span += usualDistance(access.strides[axis]) * (axes[axis].size - 1);
  }
  return access.view.inMemory() ? std::min(indices, span) * bytesOf(access.view.element) : 0;
}

int64_t Kernel::bytesTouchedIn(const Buffer &buffer) const {
  int64_t total = 0;
  for (const Access &access : accesses)
    total += access.view.buffer == buffer ? bytesTouched(access) : 0;
  return buffer.memory ? std::min(total, buffer.bytes()) : total;
}

int64_t Kernel::weightBytes() const {
  int64_t total = 0;
  for (const Access &term : withRole(Access::Role::Term))
    total += term.isInvariant ? bytesTouched(term) : 0;
  return total;
}

bool Kernel::isOneRow(int64_t lanes) const {
  return llvm::all_of(axesThat(/*reduce=*/false),
                      [&](int64_t axis) { return axis == lanes || axes[axis].size == 1; });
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
                  llvm::all_of(accesses, [&](const Access &access) {
                    return access.strides[outer] == access.strides[inner] * axes[inner].length;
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
                           [&](int64_t axis) { return usualDistance(access.strides[axis]); });
  for (auto [place, axis] : llvm::zip(places, sorted))
    order[place] = axis;
  reorder(order);
}

void Kernel::followOutput() {
  followLayout(*withRole(Access::Role::Output).begin(), /*reducing=*/false);
  mergeAxes(/*reducing=*/false);
}

} // namespace benday::planning
