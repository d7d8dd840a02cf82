#include "benday/Dialect/Shapes.h"
#include "benday/Support/Error.h"

namespace benday {

using mlir::LogicalResult;

/// Reports what the shape rules refuse as an error on `op`.
static LogicalResult verifyWith(Operation *op, llvm::function_ref<void()> rules) {
  try {
    rules();
    return mlir::success();
  } catch (const Error &error) {
    return op->emitOpError(error.what());
  }
}

static LogicalResult verifyResultShape(Operation *op, llvm::function_ref<Ints()> infer) {
  return verifyWith(op, [&] {
    Ints expected = infer();
    if (shapeOf(op->getResult(0)) != IntsRef(expected))
      refuse("should have a result of shape ", toString(expected));
  });
}

static void requireAscending(IntsRef axes, Value input) {
  if (IntsRef(normalizeAxes(axes, std::ssize(shapeOf(input)))) != axes)
    refuse("the axes ", toString(axes), " should be ascending and not negative");
}

template <typename Op>
static LogicalResult verifyAxes(Op op) {
  return verifyWith(op, [&] { requireAscending(op.getAxes(), op.getInput()); });
}

template <typename Op>
static LogicalResult verifyIndexing(Op op) {
  return verifyWith(op, [&] {
    requireAscending(op.getAxis(), op.getData());
    checkGather(shapeOf(op.getData()), shapeOf(op.getIndices()), op.getAxis());
  });
}

LogicalResult BitcastOp::verify() {
  return verifyWith(*this, [&] {
    checkBitcast(dtypeOf(elementTypeOf(getInput())), dtypeOf(elementTypeOf(getResult())));
  });
}

LogicalResult ReshapeOp::verify() {
  return verifyWith(*this, [&] { checkReshape(shapeOf(getInput()), shapeOf(getResult())); });
}

LogicalResult BroadcastOp::verify() {
  return verifyWith(*this, [&] { checkBroadcast(shapeOf(getInput()), shapeOf(getResult())); });
}

LogicalResult SliceOp::verify() {
  return verifyWith(*this, [&] {
    checkSlice(shapeOf(getInput()), getStarts(), getSteps(), shapeOf(getResult()));
  });
}

LogicalResult TransposeOp::verify() {
  return verifyResultShape(*this, [&] { return transposeShape(shapeOf(getInput()), getPerm()); });
}

LogicalResult SubsampleOp::verify() {
  return verifyResultShape(*this,
                           [&] { return subsampleShape(shapeOf(getInput()), getStrides()); });
}

LogicalResult WindowOp::verify() {
  return verifyResultShape(*this, [&] {
    return windowShape(shapeOf(getInput()), getSizes(), getStrides(), getDilations());
  });
}

LogicalResult PadOp::verify() {
  return verifyResultShape(
      *this, [&] { return padShape(shapeOf(getInput()), getLow(), getHigh(), getBetween()); });
}

LogicalResult ConcatOp::verify() {
  return verifyResultShape(*this, [&] {
    requireAscending(getAxis(), getResult());
    return concatShape(llvm::map_to_vector(getInputs(), shapeOf), getAxis());
  });
}

LogicalResult GatherOp::verify() { return verifyIndexing(*this); }
LogicalResult ScatterOp::verify() { return verifyIndexing(*this); }

LogicalResult ReduceOp::verify() {
  if (getCombiner() == Combiner::Last)
    return emitOpError("cannot combine with 'last'");
  return verifyResultShape(*this, [&] {
    requireAscending(getAxes(), getInput());
    return dropAxes(shapeOf(getInput()), getAxes());
  });
}

LogicalResult MatMulOp::verify() {
  return verifyResultShape(*this,
                           [&] { return matMulShape(shapeOf(getLhs()), shapeOf(getRhs())); });
}

LogicalResult ConvOp::verify() {
  return verifyResultShape(*this, [&] {
    return convShape(shapeOf(getInput()), shapeOf(getWeights()), ConvGeometry::of(*this));
  });
}

LogicalResult PoolOp::verify() {
  if (getCombiner() != Combiner::Sum && getCombiner() != Combiner::Max)
    return emitOpError("combines only with 'sum' or 'max'");
  return verifyResultShape(*this, [&] {
    Ints shape = windowShape(shapeOf(getInput()), getSizes(), getStrides(), getDilations());
    shape.pop_back_n(getSizes().size());
    return shape;
  });
}

LogicalResult SoftmaxOp::verify() { return verifyAxes(*this); }
LogicalResult LogSoftmaxOp::verify() { return verifyAxes(*this); }
LogicalResult NormalizeOp::verify() { return verifyAxes(*this); }

LogicalResult UpdateOp::verify() {
  if (!getState().getDefiningOp<StateOp>())
    return emitOpError("can only update the result of a benday.state");
  return mlir::success();
}

static LogicalResult verifyYield(mlir::Region &region, mlir::TypeRange expected) {
  auto yield = mlir::dyn_cast<YieldOp>(region.front().getTerminator());
  if (!yield || yield.getValues().getTypes() != expected)
    return region.getParentOp()->emitOpError("should yield ") << expected;
  return mlir::success();
}

LogicalResult ScanOp::verifyRegions() {
  size_t stateCount = getStates().size();
  if (getSequences().empty() || shapeOf(getSequences().front()).empty())
    return emitOpError("needs a sequence");
  if (getNumResults() < stateCount ||
      getResults().take_front(stateCount).getTypes() != getStates().getTypes())
    return emitOpError("should have the types of its states as its first results");

  if (getBody()->getNumArguments() < stateCount)
    return emitOpError("should have a body that takes its states");
  if (getStarts() && (!getLengths() || getStarts().getType() != getLengths().getType()))
    return emitOpError("should have as many lengths as starts");
  if (getLengths() && !getStarts() && getOuterShape().drop_front() != shapeOf(getLengths()))
    return emitOpError("should have a length for each row");

  SmallVector<mlir::Type> arguments;
  for (auto [index, state] : llvm::enumerate(getStates())) {
    Ints shape(shapeOf(state));
    if (hasRows(index) && IntsRef(shape).take_front() == shapeOf(getLengths()))
      shape.front() = kExtent;
    arguments.push_back(mlir::RankedTensorType::get(shape, elementTypeOf(state)));
  }
  SmallVector<mlir::Type> yields(arguments);
  auto addSteps = [&](mlir::ValueRange sequences, SmallVector<mlir::Type> &steps) {
    for (Value sequence : sequences) {
      if (shapeOf(sequence).take_front(getOuterShape().size()) != getOuterShape())
        return false;
      steps.push_back(getStepType(sequence));
    }
    return true;
  };
  if (!addSteps(getSequences(), arguments) ||
      !addSteps(getResults().drop_front(stateCount), yields))
    return emitOpError("has sequences of different lengths");
  if (getBody()->getArgumentTypes() != mlir::TypeRange(arguments))
    return emitOpError("should have a body that takes ") << arguments;
  return verifyYield(getRegion(), yields);
}

LogicalResult IfOp::verifyRegions() {
  return mlir::success(mlir::succeeded(verifyYield(getThenRegion(), getResultTypes())) &&
                       mlir::succeeded(verifyYield(getElseRegion(), getResultTypes())));
}

LogicalResult KernelOp::verifyRegions() {
  if (!llvm::all_equal(llvm::map_to_vector(getResults(), shapeOf)))
    return emitOpError("should have results of one shape");
  return verifyYield(getRegion(), getResultTypes());
}

} // namespace benday
