#include "LastingState.h"

#include "benday/Import/Import.h"
#include "benday/Support/Signature.h"

namespace benday::importing {

static Value unwatched(Tensor tensor) {
  auto watch = tensor.value().getDefiningOp<WatchOp>();
  return watch ? watch.getInput() : tensor.value();
}

Tensor LastingState::promote(Tensor weight) {
  auto op = weight.value().getDefiningOp<WeightOp>();
  Value state = builder.create<StateOp>(op.getType(), op.getName(), Role::Kept, op.getNameAttr());
  op.erase();
  nextValues[state] = state;
  return {builder, state};
}

Tensor LastingState::addCarried(const std::string &name, mlir::Type type, Tensor initial) {
  if (!mlir::isa<mlir::func::FuncOp>(builder.getInsertionBlock()->getParentOp()))
    refuseFor(Need::WholeSequences,
              "its state cannot be carried from inside a loop or a branch; name the "
              "state with carry={output: input} or --carry");
  // ONNX does not ask that the names of nodes differ.
  int64_t count = ++namesakes[name];
  Value state = builder.create<StateOp>(
      type, count == 1 ? name : text(name, count), Role::Carried,
      initial ? initial.value().getDefiningOp<WeightOp>().getNameAttr() : mlir::StringAttr());
  nextValues[state] = state;
  return {builder, state};
}

bool LastingState::holds(Tensor tensor) const { return nextValues.contains(unwatched(tensor)); }

Tensor LastingState::next(Tensor state) const {
  return {builder, nextValues.lookup(unwatched(state))};
}

void LastingState::store(Tensor state, Tensor value) {
  auto op = unwatched(state).getDefiningOp<StateOp>();
  if (builder.getInsertionBlock() != op->getBlock())
    refuse("it writes \"", op.getName().str(),
           "\" from inside a loop or a branch, which is not supported; move the node out of it");
  nextValues[op] = value.value();
}

Tensor LastingState::generator(mlir::func::FuncOp function) {
  if (generatorState)
    return generatorState;
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(&function.front());
  auto type = mlir::RankedTensorType::get(2, typeOf(DType::UInt64, builder.getContext()));
  Draw first{.seed = seed};
  mlir::StringAttr name = builder.getStringAttr("Random___state");
  weights[name] = Array::copyOf(DType::UInt64, {2}, &first);
  generatorState = {builder, builder.create<StateOp>(type, name, Role::Random, name)};
  return generatorState;
}

void LastingState::commit() {
  for (auto [state, value] : nextValues)
    builder.create<UpdateOp>(state, value);
  if (generatorState)
    builder.create<UpdateOp>(generatorState.value(),
                             (generatorState + cast(iota(builder, 2), DType::UInt64)).value());
}

} // namespace benday::importing
