#include "benday/Planning/Plan.h"

#include "Globals.h"

#include "benday/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace benday {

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

Schedule Schedule::of(Operation *op, int64_t axisCount) {
  Schedule schedule;
  if (auto sizes = op->getAttrOfType<mlir::DenseI64ArrayAttr>(kTileAttr))
    schedule.tile = Ints(sizes.asArrayRef());
  schedule.tile.resize(axisCount, 1);
  for (auto [name, field] : kScheduleFields)
    if (auto value = op->getAttrOfType<mlir::IntegerAttr>(name))
      schedule.*field = value.getInt();
  return schedule;
}

MemoryPlan MemoryPlan::of(mlir::ModuleOp module) {
  mlir::SymbolTable symbols(module);
  auto argumentBytes = [&](llvm::StringRef function, unsigned index) {
    return shapeOf(symbols.lookup<mlir::func::FuncOp>(function).getArgument(index)).front();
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
