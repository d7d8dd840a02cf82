#include "benday/Dialect/Machine.h"

#include "benday/Support/Error.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"

namespace benday {

/// The structured binding fails to compile when `Machine` gains a field that is not listed here.
#define BENDAY_MACHINE_FIELDS                                                                      \
  vectorBytes, registers, cacheBytes, unrolledSteps, threads, lineBytes, ports, latency,           \
      firstCacheBytes, dotUnit, bfloatTerms, bfloatReaders, halfOps, integerRegisters, stepLoads,  \
      floatBytes, addressBytes, tilingRank, polynomialOps, divisionOps, farBytes, manyReads,       \
      panelTerms, tileCycles, horizontalCycles, vectorLoadCycles, scalarLoadCycles, lineCycles,    \
      stepCycles, panelLineCycles, extraRowCycles, followedRows, latencyFactor, blendOps,          \
      preferredLanesFactor, outerRowsFactor, cachedBytesPerCycle, sharedBytesPerCycle,             \
      memoryBytesPerCycle, cyclesPerPart, cyclesPerPartOfStep, transformCycles, shortProductFactor

template <typename Visitor>
static void forEachField(Machine &machine, Visitor visit) {
  auto &[BENDAY_MACHINE_FIELDS] = machine;
#define BENDAY_SPELL(...) #__VA_ARGS__
#define BENDAY_NAMES(...) BENDAY_SPELL(__VA_ARGS__)
  auto name = llvm::split(BENDAY_NAMES(BENDAY_MACHINE_FIELDS), ", ").begin();
  [&](auto &...fields) {
    ((visit(llvm::convertToSnakeFromCamelCase(*name), fields), ++name), ...);
  }(BENDAY_MACHINE_FIELDS);
}

void requireVectorBytes(int64_t bytes) {
  if (bytes < 4 || bytes > 256 || !llvm::isPowerOf2_64(bytes))
    refuse("vector-bytes is ", bytes, "; give a power of two from 4 to 256");
}

template <typename Number>
static void readField(const std::string &name, mlir::Attribute given, Number &field) {
  auto real = mlir::dyn_cast<mlir::FloatAttr>(given);
  auto integer = mlir::dyn_cast<mlir::IntegerAttr>(given);
  double value = real      ? real.getValueAsDouble()
                 : integer ? integer.getValue().signedRoundToDouble()
                           : 0;
  if (name == "vector_bytes")
    requireVectorBytes(static_cast<int64_t>(value));
  if (!(value > 0 && value <= INT32_MAX) || (real && std::is_integral_v<Number>))
    refuse("the machine's ", name, " should be positive, and fit 31 bits");
  field = static_cast<Number>(value);
}

static void readField(const std::string &name, mlir::Attribute given, const DotUnit *&field) {
  auto chosen = mlir::dyn_cast<mlir::StringAttr>(given);
  field = chosen ? dotUnitNamed(chosen.getValue()) : nullptr;
  if (!field)
    refuse("the machine's ", name, " should be one of those in benday/Target/DotUnit.h");
}

Machine machineOf(mlir::Operation *op) {
  while (op->getParentOp() && !op->hasAttr(kMachineAttr))
    op = op->getParentOp();
  Machine machine;
  mlir::NamedAttrList unread(op->getAttrOfType<mlir::DictionaryAttr>(kMachineAttr));
  forEachField(machine, [&](const std::string &name, auto &field) {
    if (mlir::Attribute given = unread.erase(name))
      readField(name, given, field);
  });
  if (!unread.empty())
    refuse("a machine has no ", unread.begin()->getName().str(), "; see benday/Target/Machine.h");
  return machine;
}

void describeMachine(mlir::ModuleOp module, const Machine &machine) {
  mlir::Builder builder(module);
  auto attributesOf = [&](Machine described) {
    mlir::NamedAttrList all;
    forEachField(described, [&]<typename Field>(const std::string &name, Field field) {
      if constexpr (std::is_pointer_v<Field>)
        all.set(name, builder.getStringAttr(field->name));
      else if constexpr (std::is_integral_v<Field>)
        all.set(name, builder.getI64IntegerAttr(field));
      else
        all.set(name, builder.getF64FloatAttr(field));
    });
    return all;
  };
  mlir::NamedAttrList fields = attributesOf(machine);
  for (mlir::NamedAttribute usual : attributesOf({}))
    if (fields.get(usual.getName()) == usual.getValue())
      fields.erase(usual.getName());
  module->setAttr(kMachineAttr, fields.getDictionary(module.getContext()));
}

void changeMachine(mlir::ModuleOp module, llvm::StringRef change) {
  mlir::Builder builder(module);
  auto [name, number] = change.split('=');
  int64_t integer = 0;
  double real = 0;
  if (name.empty() || number.empty() || !llvm::to_float(number, real))
    refuse("a change of the machine is NAME=NUMBER, not \"", change.str(), "\"");
  if (llvm::is_contained(
          {"vector_bytes", "address_bytes", "float_bytes", "line_bytes", "bfloat_terms", "threads"},
          name))
    refuse("the machine's ", name.str(),
           " is no estimate; choose a CPU or a count of threads instead");
  mlir::NamedAttrList fields(module->getAttrOfType<mlir::DictionaryAttr>(kMachineAttr));
  fields.set(name, llvm::to_integer(number, integer, 10)
                       ? mlir::Attribute(builder.getI64IntegerAttr(integer))
                       : builder.getF64FloatAttr(real));
  module->setAttr(kMachineAttr, fields.getDictionary(module.getContext()));
}

} // namespace benday
