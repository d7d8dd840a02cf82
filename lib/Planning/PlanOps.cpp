#include "benday/Planning/PlanOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "benday/Planning/PlanDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "benday/Planning/PlanAttributes.cpp.inc"
#define GET_OP_CLASSES
#include "benday/Planning/PlanOps.cpp.inc"

namespace benday {

void PlanDialect::initialize() {
  addAttributes<ScheduleAttr>();
  addOperations<
#define GET_OP_LIST
#include "benday/Planning/PlanOps.cpp.inc"
      >();
}

Schedule Schedule::of(ScheduleAttr given) {
  if (!given)
    return {};
  return {given.getTile() ? Ints(given.getTile().asArrayRef()) : Ints(),
          given.getLanes(),
          given.getWidth(),
          given.getChains(),
          given.getFolds(),
          given.getRestartAxis(),
          given.getRestartAfter(),
          given.getPanelsAhead(),
          given.getTilesAhead(),
          given.getAlternates(),
          given.getSplit(),
          given.getParts()};
}

ScheduleAttr Schedule::toAttribute(mlir::MLIRContext *context) const {
  if (*this == Schedule())
    return {};
  return ScheduleAttr::get(
      context, tile.empty() ? nullptr : mlir::DenseI64ArrayAttr::get(context, tile), lanes, width,
      chains, folds, restartAxis, restartAfter, panelsAhead, tilesAhead, alternates, split, parts);
}

/// What is wrong with `schedule`, or null.
static const char *faultOf(const Schedule &schedule, int64_t parallelAxes, int64_t axisCount) {
  /// Far above what any vector unit needs. Each element of a tile costs code.
  constexpr int64_t kMostTileElements = 1 << 16;
  auto isWithin = [](int64_t value, int64_t first, int64_t end) {
    return value >= first && value < end;
  };
  auto isNoneOrWithin = [&](int64_t axis, int64_t first, int64_t end) {
    return axis == Schedule::kNone || isWithin(axis, first, end);
  };
  int64_t room = kMostTileElements;
  if (!isNoneOrWithin(schedule.lanes, 0, axisCount))
    return "the lanes should be one of the loops";
  if (schedule == Schedule{.lanes = schedule.lanes})
    return nullptr;
  if (std::ssize(schedule.tile) != axisCount ||
      !llvm::all_of(schedule.tile, [&](int64_t size) { return size > 0 && (room /= size) > 0; }))
    return "the tile should have a small positive size for each loop";
  if (!llvm::isPowerOf2_64(schedule.width) ||
      (schedule.lanes != Schedule::kNone && schedule.tile[schedule.lanes] % schedule.width != 0))
    return "the width should be a power of two that divides the tile of the lanes";
  if (!isWithin(schedule.chains, 1, 65))
    return "there should be 1 to 64 chains";
  if (schedule.folds != 1 && (schedule.folds < 1 || schedule.width % schedule.folds != 0 ||
                              !isWithin(schedule.lanes, 0, parallelAxes)))
    return "the folds should divide the width of lanes that are parallel";
  if (!isNoneOrWithin(schedule.restartAxis, parallelAxes, axisCount) ||
      (schedule.restartAxis != Schedule::kNone &&
       (schedule.restartAfter < 1 ||
        schedule.restartAfter % schedule.tile[schedule.restartAxis] != 0)))
    return "sums should restart along a reducing loop, after whole tiles";
  if (!isNoneOrWithin(schedule.split, 0, parallelAxes) || schedule.parts < 1 ||
      (schedule.split == Schedule::kNone) != (schedule.parts == 1))
    return "threads should split a parallel loop into two parts or more";
  if (schedule.tilesAhead != 0 && schedule.lanes == Schedule::kNone)
    return "only a nest with lanes fetches ahead";
  return nullptr;
}

mlir::LogicalResult Schedule::verify(Operation *op, int64_t parallelAxes, int64_t axisCount) const {
  const char *fault = faultOf(*this, parallelAxes, axisCount);
  return fault ? op->emitError(fault) : mlir::success();
}

mlir::LogicalResult AddDotOp::verify() { return verifyDot(*this, getTerms(), getLhs(), getRhs()); }

llvm::DenseSet<Operation *> NestOp::findTerms() {
  llvm::DenseSet<Operation *> terms;
  for (Operation &op : llvm::reverse(*getBody()))
    if (mlir::isa<AccumulateOp>(op) ||
        llvm::any_of(op.getUsers(), [&](Operation *user) { return terms.contains(user); }))
      terms.insert(&op);
  return terms;
}

Sizes NestOp::listSizes() {
  Sizes sizes = getParallel().getSizes();
  if (getReducing())
    llvm::append_range(sizes, getReducing()->getSizes());
  for (Operation &op : *getBody()) {
    if (auto number = mlir::dyn_cast<ExtentOp>(op))
      sizes.push_back(number.getSize());
    else if (mlir::isa_and_present<PlanDialect>(op.getDialect()))
      for (llvm::StringRef name : {"offset", "strides", "panel_stride", "length", "spacing"})
        if (auto formulas = op.getAttrOfType<SizesAttr>(name))
          llvm::append_range(sizes, formulas.getSizes());
  }
  return sizes;
}

/// What is wrong with the way in which `op` moves through `axes`, or null.
static const char *faultOfAccess(Operation *op, const Sizes &axes, size_t parallelAxes,
                                 bool mayMoveInSum, const Schedule &schedule) {
  auto given = op->getAttrOfType<SizesAttr>("strides");
  if (!given)
    return nullptr;
  const Sizes &strides = given.getSizes();
  if (strides.size() != axes.size())
    return "should have a stride for each axis";
  if (!mayMoveInSum && strides.drop_front(parallelAxes) != Sizes(axes.size() - parallelAxes, 0))
    return "moves along a reducing axis, but is no term";
  bool hasMemory = llvm::any_of(op->getOperandTypes(), llvm::IsaPred<mlir::MemRefType>);
  if (!mlir::isa<PositionOp>(op) && hasMemory == op->hasAttr("global"))
    return "should have either memory or a global";
  if (auto length = op->getAttrOfType<SizesAttr>("length"); length && length.getSizes().size() != 1)
    return "should have one length";
  auto read = mlir::dyn_cast<ReadOp>(op);
  if (!read || (!read.getToPack() && read.getPanelStride() == 0))
    return nullptr;
  if (!mayMoveInSum || schedule.tile.empty() || schedule.lanes == Schedule::kNone)
    return "can be packed only as a term, in a tile with lanes";
  return nullptr;
}

static const char *faultOfInner(Operation *op, const llvm::DenseSet<Operation *> &terms) {
  auto isTensor = llvm::IsaPred<mlir::RankedTensorType>;
  bool isOurs = mlir::isa_and_present<BendayDialect>(op->getDialect()) &&
                (isElementwise(op) || mlir::isa<ConstantOp, ExtentOp>(op));
  if (!isOurs && (!mlir::isa_and_present<PlanDialect>(op->getDialect()) || mlir::isa<NestOp>(op)))
    return "cannot be in a nest";
  if (llvm::any_of(op->getResults(), rankOf) || llvm::any_of(op->getOperands(), [&](Value value) {
        return isTensor(value.getType()) && value.getParentBlock() != op->getBlock();
      }))
    return "should work on single elements of its own nest";
  auto isTerm = [&](Operation *user) { return terms.contains(user); };
  if (auto sum = mlir::dyn_cast<AccumulateOp>(op))
    return sum.getCombiner() == Combiner::Last    ? "cannot combine with 'last'"
           : llvm::any_of(op->getUsers(), isTerm) ? "cannot feed a term"
                                                  : nullptr;
  if (isTerm(op) && !mlir::isa<ConstantOp, ExtentOp>(op) && !llvm::all_of(op->getUsers(), isTerm))
    return "is a term, and so can feed only terms";
  return nullptr;
}

mlir::LogicalResult NestOp::verifyRegions() {
  size_t parallelAxes = getParallel().getSizes().size();
  size_t axisCount = parallelAxes + (getReducing() ? getReducing()->getSizes().size() : 0);
  Sizes sizes = listSizes(), axes = sizes.take_front(axisCount);
  Sizes bound = getSymbols() ? getSymbols()->getSizes() : Sizes();
  if (llvm::any_of(axes, [](const Size &size) { return size.most() < 1; }))
    return emitOpError("should have no empty axis");
  if (bound.size() != getValues().size() ||
      llvm::any_of(bound, [](const Size &size) { return !size.asSymbol(); }) ||
      !llvm::all_of(sizes.symbols(),
                    [&](const Symbol &symbol) { return llvm::is_contained(bound, Size(symbol)); }))
    return emitOpError("should give each of its symbols a value");
  Schedule schedule = Schedule::of(getScheduleAttr());
  if (mlir::failed(schedule.verify(*this, static_cast<int64_t>(parallelAxes), std::ssize(axes))))
    return mlir::failure();
  if (schedule.alternates != 0 && !getStep())
    return emitOpError("needs a step to alternate by");

  llvm::DenseSet<Operation *> terms = findTerms();
  auto writes = llvm::find_if(*getBody(), llvm::IsaPred<WriteOp, WriteAtOp>);
  bool scatters = writes != getBody()->end() && mlir::isa<WriteAtOp>(*writes);
  if (writes == getBody()->end() ||
      !std::all_of(std::next(writes), getBody()->end(),
                   [&](Operation &op) { return !scatters && mlir::isa<WriteOp>(op); }))
    return emitOpError("should end in writes, or in one plan.write_at");
  if (scatters ? parallelAxes > 0 || !terms.empty() : terms.empty() && axisCount > parallelAxes)
    return emitOpError("should have only reducing axes if it scatters, and none unless it "
                       "scatters or accumulates");
  for (Operation &op : *getBody()) {
    bool mayMoveInSum = scatters || terms.contains(&op);
    for (const char *fault :
         {faultOfInner(&op, terms), faultOfAccess(&op, axes, parallelAxes, mayMoveInSum, schedule)})
      if (fault)
        return op.emitOpError(fault);
  }
  return mlir::success();
}

} // namespace benday
