// Passes that change what a call passes and gets.

#include "Carry.h"

#include "benday/Dialect/Tensor.h"
#include "benday/Edges/Passes.h"
#include "benday/Support/Error.h"
#include "benday/Support/Signature.h"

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

/// The axis of a carried input whose size is a symbol that no call gives, if it is the only one
/// that is not fixed.
static std::optional<int64_t> growingAxisOf(Value argument) {
  Sizes shape = shapeOf(argument);
  auto open = std::ranges::find_if_not(shape, &Size::isFixed);
  if (open == shape.end() || !open->asSymbol() || !open->asSymbol()->isFromData() ||
      !dropAxes(shape, open - shape.begin()).isFixed())
    return std::nullopt;
  return open - shape.begin();
}

/// How many steps the growing inputs of `function` have room for if they have no bound. A page of
/// memory costs nothing until it is written.
static int64_t roomWithoutBound(FuncOp function) {
  constexpr int64_t kRoomBytes = int64_t{1} << 32;
  int64_t stepBytes = 0;
  for (Value argument : function.getArguments())
    if (std::optional<int64_t> axis = growingAxisOf(argument))
      stepBytes +=
          TensorInfo{"", dtypeOf(elementTypeOf(argument)), dropAxes(shapeOf(argument), *axis)}
              .mostBytes();
  return std::clamp<int64_t>(kRoomBytes / std::max<int64_t>(stepBytes, 1), 1, Symbol::kNoBound);
}

/// Keeps `argument` with `axis` outermost, so that its strides do not change as it grows, and with
/// its length in a second state.
static Tensor keepGrowing(Builder &builder, const std::string &input, Value argument, int64_t axis,
                          Value next, int64_t room) {
  Sizes shape = shapeOf(argument);
  Size length = shape[axis], grown = shapeOf(next)[axis];
  room = length.asSymbol()->isBounded() ? length.most() : room;
  auto join = next.getDefiningOp<ConcatOp>();
  bool appends =
      join && join.getInputs().front() == argument && std::cmp_equal(join.getAxis(), axis);

  Tensor used(builder, builder.create<StateOp>(tensorType({}, builder.getI64Type()),
                                               StateSlot::lengthNameOf(input), Role::Carried));
  Operation *function = builder.getBlock()->getParentOp();
  if (llvm::is_contained(symbolsDefinedIn(function), *length.asSymbol())) {
    builder.setInsertionPointAfter(*llvm::find_if(
        builder.getBlock()->getOps<SizeOp>(), [&](SizeOp op) { return op.getSymbol() == length; }));
    check(equal(used, length),
          text("\"", input, "\" is not as long as the other states of the size \"", length, "\""));
  } else {
    defineSize(used, *length.asSymbol());
  }
  Sizes stored = dropAxes(shape, axis);
  stored.insert(stored.begin(), room);
  auto state =
      builder.create<StateOp>(tensorType(stored, elementTypeOf(argument)), input, Role::Carried);
  state.setGrows(axis);
  // The length is one that an earlier call has found room for.
  Value inUse =
      builder.create<SliceOp>(tensorType(setAxes(stored, 0, length), elementTypeOf(argument)),
                              state, Sizes(stored.size(), 0), IntsRef(Ints(stored.size(), 1)));
  Tensor past = moveAxis({builder, inUse}, 0, axis);

  builder.setInsertionPoint(builder.getBlock()->getTerminator());
  requireAtMost(builder, grown, room,
                text("for \"", input, "\" to hold it; reset the stream, or give \"", length,
                     "\" a higher bound"),
                /*isHard=*/true);
  builder.create<UpdateOp>(state, moveAxis({builder, next}, axis, 0).value(), appends);
  builder.create<UpdateOp>(used.value(), sizeScalar(builder, grown).value());
  return past;
}

/// With a `condition`, the state keeps its value unless that holds.
static void carry(FuncOp function, const std::string &output, const std::string &input,
                  Value condition, int64_t room) {
  mlir::BlockArgument argument = inputNamed(function, input);
  if (!argument)
    refuse("\"", input, "\" cannot take the carried \"", output,
           "\": it is no input, or takes another; carry maps each output to an input of its own");
  SmallVector<std::string> outputs = namesOf(function.getAllResultAttrs());
  if (!llvm::is_contained(outputs, output))
    refuse("there is no result \"", output, "\" to carry; check the name");
  Value next = takeResult(function, llvm::find(outputs, output) - outputs.begin());
  auto builder = Builder::atBlockBegin(function.getLoc(), &function.front());
  mlir::Type type = argument.getType();
  std::optional<int64_t> axis =
      rankOf(next) == rankOf(argument) ? growingAxisOf(argument) : std::nullopt;
  if (axis) {
    Size length = shapeOf(argument)[*axis], grown = shapeOf(next)[*axis];
    if (grown == length || !llvm::is_contained(Sizes(grown).symbols(), *length.asSymbol()))
      refuse("the file leaves the shape of input \"", input,
             "\" open, and it does not grow into \"", output, "\"; give it with --shape ", input,
             "=... or shapes=");
    type = tensorType(setAxes(shapeOf(argument), *axis, grown), elementTypeOf(argument));
  }
  if (!shapeOf(argument).isFixed() && (!axis || condition))
    refuseFor(Need::FixedSizes, "the carried input \"", input,
              "\" has a size that is left to run time; give that axis a fixed size");
  builder.setInsertionPoint(function.front().getTerminator());
  next = conform({builder, next}, sizesIn(type)).value();
  if (type != next.getType())
    refuse("\"", output, "\" is ", describe(next), ", so it cannot be carried into \"", input,
           "\", which is ", describe(argument), "; carry a pair that agrees");

  builder.setInsertionPointToStart(&function.front());
  Value state;
  if (axis) {
    state = keepGrowing(builder, input, argument, *axis, next, room).value();
  } else {
    state = builder.create<StateOp>(argument.getType(), input, Role::Carried);
    builder.setInsertionPoint(function.front().getTerminator());
    if (condition)
      next = select({builder, condition}, Tensor(builder, next), Tensor(builder, state)).value();
    builder.create<UpdateOp>(state, next);
  }
  argument.replaceAllUsesWith(state);
  (void)function.eraseArgument(argument.getArgNumber());
}

void edges::carryResults(FuncOp function, ArrayRef<std::string> outputs,
                         ArrayRef<std::string> inputs, Value condition) {
  int64_t room = roomWithoutBound(function);
  for (auto [output, input] : llvm::zip(outputs, inputs))
    carry(function, output, input, condition, room);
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
    edges::carryResults(function, outputs, inputs, condition);
    for (StateOp state : function.getOps<StateOp>())
      if (hide && state.getRole() == Role::Carried)
        state.setHidden(true);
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
