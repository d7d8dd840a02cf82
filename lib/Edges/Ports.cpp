// Passes that change what a call passes and gets.

#include "benday/Dialect/Tensor.h"
#include "benday/Edges/Passes.h"
#include "benday/Support/Error.h"

#include "llvm/ADT/StringExtras.h"

namespace benday {

#define GEN_PASS_DEF_CARRYPASS
#define GEN_PASS_DEF_TAKEBYTESPASS
#include "benday/Edges/Passes.h.inc"

using mlir::func::FuncOp;

/// Of the arguments or the results, with "" for one that has none.
static SmallVector<std::string> namesOf(mlir::ArrayAttr attributes) {
  SmallVector<std::string> names;
  for (mlir::Attribute each : attributes ? attributes.getValue() : ArrayRef<mlir::Attribute>()) {
    auto name = mlir::cast<mlir::DictionaryAttr>(each).getAs<mlir::StringAttr>(kNameAttr);
    names.push_back(name ? name.str() : "");
  }
  return names;
}

/// Null if there is none.
static mlir::BlockArgument inputNamed(FuncOp function, const std::string &name) {
  SmallVector<std::string> names = namesOf(function.getAllArgAttrs());
  auto *found = llvm::find(names, name);
  return found == names.end() ? nullptr : function.getArgument(found - names.begin());
}

static Value takeResult(FuncOp function, unsigned index) {
  Operation *exit = function.front().getTerminator();
  Value result = exit->getOperand(index);
  exit->eraseOperand(index);
  (void)function.eraseResult(index);
  return result;
}

static std::string describe(Value value) {
  return text(infoOf(dtypeOf(elementTypeOf(value))).name, " ", toString(shapeOf(value)));
}

/// With a `condition`, the state keeps its value unless that holds.
static void carry(FuncOp function, const std::string &output, const std::string &input,
                  Value condition) {
  mlir::BlockArgument argument = inputNamed(function, input);
  if (!argument)
    refuse("\"", input, "\" cannot take the carried \"", output,
           "\": it is no input, or takes another; carry maps each output to an input of its own");
  SmallVector<std::string> outputs = namesOf(function.getAllResultAttrs());
  if (!llvm::is_contained(outputs, output))
    refuse("there is no result \"", output, "\" to carry; check the name");
  Value next = takeResult(function, llvm::find(outputs, output) - outputs.begin());
  if (!shapeOf(argument).isFixed())
    refuseFor(Need::FixedSizes, "the carried input \"", input,
              "\" has a size that is left to run time; give that axis a fixed size");
  if (argument.getType() != next.getType())
    refuse("\"", output, "\" is ", describe(next), ", so it cannot be carried into \"", input,
           "\", which is ", describe(argument), "; carry a pair that agrees");

  auto builder = Builder::atBlockBegin(function.getLoc(), &function.front());
  Value state = builder.create<StateOp>(argument.getType(), input, Role::Carried);
  builder.setInsertionPoint(function.front().getTerminator());
  if (condition)
    next = select({builder, condition}, Tensor(builder, next), Tensor(builder, state)).value();
  builder.create<UpdateOp>(state, next);
  argument.replaceAllUsesWith(state);
  (void)function.eraseArgument(argument.getArgNumber());
}

static void takeAsBytes(FuncOp function, const std::string &input) {
  mlir::BlockArgument argument = inputNamed(function, input);
  if (!argument)
    refuse("there is no input \"", input, "\" to take as uint8; a call passes \"",
           llvm::join(namesOf(function.getAllArgAttrs()), "\", \""), "\"");
  DType dtype = dtypeOf(elementTypeOf(argument));
  if (dtype == DType::UInt8)
    return;
  auto builder = Builder::atBlockBegin(function.getLoc(), &function.front());
  argument.setType(tensorType(shapeOf(argument), typeOf(DType::UInt8, builder.getContext())));
  function.setType(
      builder.getFunctionType(function.front().getArgumentTypes(), function.getResultTypes()));
  Value converted = cast(Tensor(builder, argument), dtype).value();
  argument.replaceAllUsesExcept(converted, converted.getDefiningOp());
}

namespace {

struct CarryPass : impl::CarryPassBase<CarryPass> {
  using Base::Base;

  void transform() override {
    FuncOp function = getOperation();
    if (outputs.size() != inputs.size())
      refuse("there should be as many inputs as outputs");
    Value condition;
    for (unsigned index = function.getNumResults(); index-- > 0;)
      if (function.getResultAttr(index, kCommitsAttr))
        condition = takeResult(function, index);
    for (auto [output, input] : llvm::zip(outputs, inputs))
      carry(function, output, input, condition);
  }
};

struct TakeBytesPass : impl::TakeBytesPassBase<TakeBytesPass> {
  using Base::Base;

  void transform() override {
    for (const std::string &input : inputs)
      takeAsBytes(getOperation(), input);
  }
};

} // namespace
} // namespace benday
