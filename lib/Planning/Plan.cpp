#include "benday/Planning/Plan.h"

#include "Globals.h"

#include "benday/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace benday {

using namespace planning;

constexpr llvm::StringLiteral kTileAttr = "benday.tile";
constexpr auto kScheduleFields =
    std::to_array<std::pair<llvm::StringLiteral, int64_t Schedule::*>>({
        {"benday.lanes", &Schedule::lanes},
        {"benday.width", &Schedule::width},
        {"benday.chains", &Schedule::chains},
        {"benday.restart_axis", &Schedule::restartAxis},
        {"benday.restart_after", &Schedule::restartAfter},
        {"benday.panels_ahead", &Schedule::panelsAhead},
        {"benday.tiles_ahead", &Schedule::tilesAhead},
        {"benday.alternates", &Schedule::alternates},
        {"benday.split", &Schedule::split},
        {"benday.parts", &Schedule::parts},
    });

void Schedule::attachTo(Operation *op) const {
  mlir::Builder builder(op->getContext());
  op->setAttr(kTileAttr, builder.getDenseI64ArrayAttr(tile));
  for (auto [name, field] : kScheduleFields)
    if (this->*field != Schedule().*field)
      op->setAttr(name, builder.getI64IntegerAttr(this->*field));
}

/// Reads one of the attributes that `attachTo` writes. False if it is none of them.
static bool readField(Schedule &schedule, mlir::NamedAttribute attribute) {
  if (auto sizes = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(attribute.getValue())) {
    schedule.tile = Ints(sizes.asArrayRef());
    return attribute.getName() == kTileAttr;
  }
  auto value = mlir::dyn_cast<mlir::IntegerAttr>(attribute.getValue());
  const auto *field = llvm::find_if(
      kScheduleFields, [&](const auto &each) { return each.first == attribute.getName(); });
  if (!value || !value.getType().isSignlessInteger(64) || field == kScheduleFields.end())
    return false;
  schedule.*field->second = value.getInt();
  return true;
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
  if (std::ssize(schedule.tile) != axisCount ||
      !llvm::all_of(schedule.tile, [&](int64_t size) { return size > 0 && (room /= size) > 0; }))
    return "the tile should have a small positive size for each loop";
  if (!isNoneOrWithin(schedule.lanes, 0, axisCount))
    return "the lanes should be one of the loops";
  if (!llvm::isPowerOf2_64(schedule.width) ||
      (schedule.lanes != Schedule::kNone && schedule.tile[schedule.lanes] % schedule.width != 0))
    return "the width should be a power of two that divides the tile of the lanes";
  if (!isWithin(schedule.chains, 1, 65))
    return "there should be 1 to 64 chains";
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

std::optional<Schedule> Schedule::of(Operation *op, int64_t parallelAxes, int64_t axisCount) {
  Schedule schedule{.tile = Ints(axisCount, 1)};
  for (mlir::NamedAttribute attribute : op->getDiscardableAttrs()) {
    if (attribute.getName().strref().starts_with("benday.") && !readField(schedule, attribute)) {
      op->emitError() << attribute.getName() << " is no part of a schedule, or has the wrong type";
      return std::nullopt;
    }
  }
  if (const char *fault = faultOf(schedule, parallelAxes, axisCount)) {
    op->emitError(fault);
    return std::nullopt;
  }
  return schedule;
}

MemoryPlan MemoryPlan::of(mlir::ModuleOp module) {
  mlir::SymbolTable symbols(module);
  auto argumentBytes = [&](llvm::StringRef function, unsigned index) {
    return mlir::cast<mlir::MemRefType>(
               symbols.lookup<mlir::func::FuncOp>(function).getArgumentTypes()[index])
        .getNumElements();
  };
  auto offsetOf = [](Operation *global) {
    return global->getAttrOfType<mlir::IntegerAttr>(kOffsetAttr).getInt();
  };
  MemoryPlan plan{.contextBytes = argumentBytes(kRunFunction, 0),
                  .constantBytes = argumentBytes(kRunFunction, 1),
                  .prepareBytes = argumentBytes(kPrepareFunction, 0)};
  for (auto global : module.getOps<mlir::memref::GlobalOp>()) {
    if (auto name = global->getAttrOfType<mlir::StringAttr>(kStateAttr)) {
      auto type =
          mlir::cast<mlir::ShapedType>(global->getAttrOfType<mlir::TypeAttr>(kTypeAttr).getValue());
      TensorInfo tensor{name.str(), dtypeOf(type.getElementType()), type.getShape().vec()};
      State &state = plan.states.emplace_back();
      state.slot = {tensor, offsetOf(global), global->hasAttr(kCarriedAttr)};
      if (auto initial = global->getAttrOfType<mlir::FlatSymbolRefAttr>(kInitialAttr))
        state.initialOffsetBytes = offsetOf(symbols.lookup(initial.getAttr()));
    } else if (auto weight = global->getAttrOfType<mlir::StringAttr>(kWeightAttr)) {
      plan.sources.push_back({.offsetBytes = offsetOf(global), .weight = weight});
    } else if (auto bytes =
                   mlir::dyn_cast_or_null<mlir::DenseElementsAttr>(global.getInitialValueAttr())) {
      plan.sources.push_back({.offsetBytes = offsetOf(global), .bytes = bytes});
    }
  }
  return plan;
}

} // namespace benday
