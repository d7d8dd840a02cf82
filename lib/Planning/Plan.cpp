#include "benday/Planning/Plan.h"

#include "Globals.h"

namespace benday {

using namespace planning;

static_assert(getMaxEnumValForRole() == static_cast<unsigned>(StateRole::Derived));

MemoryPlan MemoryPlan::of(mlir::ModuleOp module) {
  mlir::SymbolTable symbols(module);
  auto argumentBytes = [&](llvm::StringRef function, unsigned index) {
    return mlir::cast<mlir::MemRefType>(
               symbols.lookup<func::FuncOp>(function).getArgumentTypes()[index])
        .getNumElements();
  };
  auto offsetOf = [](Operation *global) {
    return global->getAttrOfType<mlir::IntegerAttr>(kOffsetAttr).getInt();
  };
  MemoryPlan plan{.contextBytes = argumentBytes(kRunFunction, 0),
                  .constantBytes = argumentBytes(kRunFunction, 1),
                  .prepareBytes = argumentBytes(kPrepareFunction, 0)};
  if (auto sizes = module->getAttrOfType<SizesAttr>(kSymbolsAttr))
    plan.symbols = sizes.getSizes().symbols();
  if (auto shelves = module->getAttrOfType<mlir::ArrayAttr>(kShelvesAttr))
    for (SizesAttr shelf : shelves.getAsRange<SizesAttr>())
      plan.shelves.push_back(shelf.getSizes());
  for (auto buffer : symbols.lookup(kRunFunction)
                         ->getAttrOfType<mlir::ArrayAttr>(kPeakAttr)
                         .getAsRange<mlir::ArrayAttr>())
    plan.peak.emplace_back(mlir::cast<mlir::StringAttr>(buffer[0]).str(),
                           mlir::cast<mlir::IntegerAttr>(buffer[1]).getInt());
  for (auto global : module.getOps<memref::GlobalOp>()) {
    if (auto size = global->getAttrOfType<SizesAttr>(kSizeAttr)) {
      plan.sizes.push_back({size.getSizes().front(), offsetOf(global)});
    } else if (auto owner = global->getAttrOfType<mlir::FlatSymbolRefAttr>(kRingOfAttr)) {
      int64_t offset = offsetOf(symbols.lookup(owner.getAttr()));
      plan.rings.push_back(
          {llvm::find_if(plan.states,
                         [&](const State &each) { return each.slot.offsetBytes == offset; })
               ->slot,
           offsetOf(global), global->getAttrOfType<mlir::IntegerAttr>(kAxisAttr).getInt(),
           global->getAttrOfType<mlir::DenseI64ArrayAttr>(kStridesAttr).asArrayRef()});
    } else if (auto name = global->getAttrOfType<mlir::StringAttr>(kStateAttr)) {
      auto type =
          mlir::cast<mlir::ShapedType>(global->getAttrOfType<mlir::TypeAttr>(kTypeAttr).getValue());
      TensorInfo tensor{name.str(), dtypeOf(type.getElementType()), type.getShape().vec()};
      State &state = plan.states.emplace_back();
      state.slot = {tensor, offsetOf(global), static_cast<StateRole>(roleOf(global))};
      if (auto axis = global->getAttrOfType<mlir::IntegerAttr>(kGrowsAttr))
        state.slot.growingAxis = axis.getInt();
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

void MemoryPlan::shareStatesWith(mlir::ModuleOp module) const {
  mlir::Builder builder(module);
  mlir::NamedAttrList offsets;
  int64_t end = kContextHeaderBytes;
  for (const State &state : states) {
    offsets.append(state.slot.tensor.name, builder.getI64IntegerAttr(state.slot.offsetBytes));
    end = std::max(end, state.slot.offsetBytes + state.slot.tensor.mostBytes());
  }
  module->setAttr(kSharedStatesAttr, offsets.getDictionary(module.getContext()));
  module->setAttr(kSharedBytesAttr,
                  builder.getI64IntegerAttr(llvm::alignToPowerOf2(end, kContextAlignment)));
}

} // namespace benday
