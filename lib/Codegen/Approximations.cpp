#include "Approximations.h"

#include "Formulas.h"
#include "benday/Dialect/Machine.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace benday::codegen {

using mlir::ImplicitLocOpBuilder;
using mlir::Operation;
using mlir::Value;

/// A float twice as wide holds these integers, and their quotient never rounds up to the next.
static Number quotientByFloats(Number a, Number b, bool isSigned) {
  ImplicitLocOpBuilder &builder = *a.builder;
  mlir::Type real = a.width() == 32 ? builder.getF64Type() : builder.getF32Type();
  auto asReal = [&](Number x) {
    return isSigned ? x.convert<arith::SIToFPOp>(real) : x.convert<arith::UIToFPOp>(real);
  };
  Number dividend = asReal(a), quotient = dividend / asReal(b);
  return isSigned ? quotient.convert<arith::FPToSIOp>(a.element())
                  : quotient.convert<arith::FPToUIOp>(a.element());
}

/// CPUs divide vectors of floats, and none of integers. LLVM multiplies for a constant divisor.
static std::optional<Result> integerFormulaOf(Operation *op, Number a, Number b) {
  if (!mlir::isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op) ||
      !mlir::isa<mlir::VectorType>(a.value.getType()) || a.element().isIndex() || a.width() > 32 ||
      mlir::matchPattern(b.value, mlir::m_Constant()))
    return std::nullopt;
  Number quotient = quotientByFloats(a, b, mlir::isa<arith::DivSIOp, arith::RemSIOp>(op));
  return mlir::isa<arith::DivSIOp, arith::DivUIOp>(op) ? quotient : a - quotient * b;
}

static std::optional<Result> formulaOf(ImplicitLocOpBuilder &builder, Operation *op,
                                       bool hasDoubles) {
  Number a{&builder, op->getOperands().front()}, b{&builder, op->getOperands().back()};
  bool isSingle = a.element().isF32(), isDouble = a.element().isF64();
  if (!isSingle && !hasDoubles)
    return std::nullopt;
  if (!isSingle && !isDouble)
    return integerFormulaOf(op, a, b);
  using Maybe = std::optional<Result>;
  return llvm::TypeSwitch<Operation *, Maybe>(op)
      .Case([&](math::ExpOp) { return exp(a); })
      .Case([&](math::ExpM1Op) { return expm1(a); })
      .Case([&](math::TanhOp) { return tanh(a); })
      .Case([&](math::SinOp) { return sin(a); })
      .Case([&](math::CosOp) { return cos(a); })
      .Case([&](math::Atan2Op) { return atan2(a, b); })
      .Case([&](math::LogOp) { return isDouble ? Maybe(log(a)) : std::nullopt; })
      .Case([&](math::Log1pOp) { return isDouble ? Maybe(log1p(a)) : std::nullopt; })
      .Case([&](math::ErfOp) { return isSingle ? Maybe(erf(a)) : std::nullopt; })
      .Case([&](math::PowFOp) { return isSingle && hasDoubles ? Maybe(pow(a, b)) : std::nullopt; })
      .Case(
          [&](arith::RemFOp) { return isSingle && hasDoubles ? Maybe(fmod(a, b)) : std::nullopt; })
      .Default([](Operation *) { return std::nullopt; });
}

/// A function that is just `op`, which libm then computes. One serves all ops of that name and
/// type, and being cold, it keeps its calls' spills out of the loops.
static func::FuncOp exactFunctionFor(Operation *op, mlir::SymbolTable &symbols) {
  mlir::Type type = op->getResult(0).getType();
  std::string name;
  llvm::raw_string_ostream(name) << "exact." << op->getName().stripDialect() << "." << type;
  llvm::erase_if(name, [](char c) { return c == '<' || c == '>'; });
  if (auto known = symbols.lookup<func::FuncOp>(name))
    return known;
  ImplicitLocOpBuilder builder(op->getLoc(), op->getContext());
  auto function =
      builder.create<func::FuncOp>(name, builder.getFunctionType(op->getOperandTypes(), type));
  function.setPrivate();
  function->setAttr("passthrough", builder.getStrArrayAttr({"cold"}));
  builder.setInsertionPointToStart(function.addEntryBlock());
  Operation *copy = builder.clone(*op);
  copy->setOperands(function.getArguments());
  builder.create<func::ReturnOp>(copy->getResults());
  symbols.insert(function);
  return function;
}

/// The other lanes keep the formula's value, so that no result depends on its neighbours.
static Value completed(Operation *op, const Result &result, mlir::SymbolTable &symbols) {
  ImplicitLocOpBuilder &builder = *result.value.builder;
  Value isAny = result.isBeyond.value;
  if (mlir::isa<mlir::VectorType>(isAny.getType()))
    isAny = builder.create<vector::ReductionOp>(vector::CombiningKind::OR, isAny);
  auto branch = builder.create<scf::IfOp>(op->getResultTypes(), isAny, /*withElseRegion=*/true);
  builder.setInsertionPointToStart(branch.thenBlock());
  auto call = builder.create<func::CallOp>(exactFunctionFor(op, symbols), op->getOperands());
  Number exact{&builder, call.getResult(0)};
  builder.create<scf::YieldOp>(select(result.isBeyond, exact, result.value).value);
  builder.setInsertionPointToStart(branch.elseBlock());
  builder.create<scf::YieldOp>(result.value.value);
  return branch.getResult(0);
}

void expandFunctions(mlir::ModuleOp module) {
  mlir::SymbolTable symbols(module);
  bool hasDoubles = machineOf(module).floatBytes == 8;
  llvm::SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (op->hasTrait<mlir::OpTrait::Elementwise>() && op->getNumResults() == 1)
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    std::optional<Result> result = formulaOf(builder, op, hasDoubles);
    if (!result)
      continue;
    op->getResult(0).replaceAllUsesWith(result->isBeyond.value ? completed(op, *result, symbols)
                                                               : result->value.value);
    op->erase();
  }
}

} // namespace benday::codegen
