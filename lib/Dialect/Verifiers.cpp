#include "benday/Dialect/Shapes.h"
#include "benday/Support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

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

static LogicalResult verifyResultShape(Operation *op, llvm::function_ref<Sizes()> infer) {
  return verifyWith(op, [&] {
    Sizes expected = infer();
    if (shapeOf(op->getResult(0)) != expected)
      refuse("should have a result of shape ", toString(expected));
  });
}

static void requireAscending(IntsRef axes, Value input) {
  if (IntsRef(normalizeAxes(axes, rankOf(input))) != axes)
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

LogicalResult ConstantOp::verify() {
  if (!mlir::isa<mlir::DenseIntOrFPElementsAttr>(getValue()))
    return emitOpError("should have a dense value");
  return mlir::success();
}

LogicalResult ExtentOp::verify() {
  if (getFormula() && getFormula()->getSizes().size() != 1)
    return emitOpError("should have one formula");
  return mlir::success();
}

LogicalResult SizeOp::verify() {
  if (Size size = getSymbol(); !size.asSymbol() || !size.asSymbol()->isFromData())
    return emitOpError("should define a symbol that is marked data");
  return mlir::success();
}

LogicalResult BitcastOp::verify() {
  return verifyWith(*this, [&] {
    checkBitcast(dtypeOf(elementTypeOf(getInput())), dtypeOf(elementTypeOf(getResult())));
  });
}

LogicalResult WordsOp::verify() {
  return verifyResultShape(*this, [&] {
    Sizes shape = shapeOf(getInput());
    if (shape.empty() || getCount() < 2)
      refuse("should join two or four elements along an axis");
    if (!shape.back().isFixed() && !exactQuotient(shape.back(), getCount()))
      refuse("should have whole words along an axis that only a call tells");
    shape.back() = ceilDiv(shape.back(), getCount());
    return shape;
  });
}

LogicalResult verifyDot(Operation *op, uint64_t terms, Value lhs, Value rhs) {
  auto isShort = [](Value word) { return mlir::getElementTypeOrSelf(word).isInteger(16); };
  if (terms != 2 && (terms != 4 || isShort(lhs) || isShort(rhs)))
    return op->emitOpError("should have two or four terms, of at least a byte each");
  if (mlir::getElementTypeOrSelf(op->getResult(0)).isF32() &&
      (terms != 2 || isShort(lhs) || isShort(rhs)))
    return op->emitOpError("should have two terms of 16 bits for a float32");
  return mlir::success();
}

LogicalResult DotOp::verify() { return verifyDot(*this, getTerms(), getLhs(), getRhs()); }

LogicalResult ReshapeOp::verify() {
  return verifyWith(*this, [&] { checkReshape(shapeOf(getInput()), shapeOf(getResult())); });
}

LogicalResult BroadcastOp::verify() {
  return verifyWith(*this, [&] { checkBroadcast(shapeOf(getInput()), shapeOf(getResult())); });
}

LogicalResult SliceOp::verify() {
  return verifyWith(*this, [&] {
    checkSlice(shapeOf(getInput()), getFirsts(), getSteps(), shapeOf(getResult()));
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
  if (getAxes().empty())
    return emitOpError("should have an axis to reduce");
  if (getLanes() && *getLanes() >= shapeOf(getInput()).size())
    return emitOpError("should have an axis of its input as lanes");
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
    return windowShape(shapeOf(getInput()), getSizes(), getStrides(), getDilations())
        .drop_back(getSizes().size());
  });
}

LogicalResult SoftmaxOp::verify() { return verifyAxes(*this); }
LogicalResult LogSoftmaxOp::verify() { return verifyAxes(*this); }
LogicalResult NormalizeOp::verify() { return verifyAxes(*this); }

LogicalResult StateOp::verify() {
  if (getFiller() && (getInitial() || getFiller()->getType() != elementTypeOf(getResult()) ||
                      !mlir::isa<mlir::IntegerAttr, mlir::FloatAttr>(*getFiller())))
    return emitOpError(
        "should be filled with a number of its element type, or start from a weight");
  return mlir::success();
}

LogicalResult UpdateOp::verify() {
  if (!getState().getDefiningOp<StateOp>())
    return emitOpError("can only update the result of a benday.state");
  if (!mlir::isa<mlir::func::FuncOp>((*this)->getParentOp()))
    return emitOpError("cannot be within a loop or a branch");
  Sizes shape = shapeOf(getValue()), whole = shapeOf(getState());
  if (getState().getDefiningOp<StateOp>().getGrows() && !shape.empty() && !whole.empty())
    shape.front() = whole.front();
  if (shape != whole)
    return emitOpError("should have a value of its state's shape");
  return mlir::success();
}

static LogicalResult verifyYield(mlir::Region &region, mlir::TypeRange expected) {
  auto yield = mlir::dyn_cast<YieldOp>(region.front().back());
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

  if (getBody()->getNumArguments() < stateCount ||
      !llvm::all_of(getBody()->getArgumentTypes(), llvm::IsaPred<mlir::RankedTensorType>))
    return emitOpError("should have a body that takes its states");
  if (getStarts() && (!getLengths() || getStarts().getType() != getLengths().getType()))
    return emitOpError("should have as many lengths as starts");
  if (getLengths() && !getStarts() && getOuterShape().drop_front() != shapeOf(getLengths()))
    return emitOpError("should have a length for each row");

  SmallVector<mlir::Type> arguments;
  for (auto [index, state] : llvm::enumerate(getStates())) {
    Sizes shape = shapeOf(state);
    if (hasRows(index) && shape.take_front() == shapeOf(getLengths()))
      shape.front() = getLiveRows();
    arguments.push_back(tensorType(shape, elementTypeOf(state)));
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

/// `first` is the kernel's first reduction, or null.
static LogicalResult verifyWithinKernel(Operation *op, KernelOp kernel, ReduceOp first) {
  auto isInner = [&](Value value) { return value.getParentBlock() == kernel.getBody(); };
  if (mlir::isa<YieldOp>(op)) {
    if (!llvm::all_of(op->getOperands(), isInner))
      return op->emitOpError("should yield only what its kernel computes");
    return mlir::success();
  }
  if (!mlir::isa_and_present<BendayDialect>(op->getDialect()) ||
      (!isElementwise(op) && !mlir::isa<GatherOp, ReduceOp>(op)))
    return op->emitOpError("cannot be in a kernel, which holds only elementwise ops, gathers and "
                           "reductions");
  if (op->use_empty())
    return op->emitOpError("is not used by its kernel");
  if (auto gather = mlir::dyn_cast<GatherOp>(op); gather && isInner(gather.getData()))
    return op->emitOpError("should take its data from outside the kernel");
  if (auto reduce = mlir::dyn_cast<ReduceOp>(op);
      reduce && (shapeOf(reduce.getInput()) != shapeOf(first.getInput()) ||
                 reduce.getAxes() != first.getAxes()))
    return op->emitOpError(
        "should have the input shape and the axes of the kernel's first reduction");
  Sizes shape = shapeOf(op->getResult(0));
  if (shape != shapeOf(kernel.getResult(0)) && (!first || shape != shapeOf(first.getInput())))
    return op->emitOpError("should have the shape of the kernel's results, or of what it reduces");
  return mlir::success();
}

LogicalResult KernelOp::verifyRegions() {
  if (getResults().empty() || !llvm::all_equal(llvm::map_to_vector(getResults(), shapeOf)))
    return emitOpError("should have results of one shape");
  auto reductions = getBody()->getOps<ReduceOp>();
  for (Operation &op : *getBody())
    if (mlir::failed(
            verifyWithinKernel(&op, *this, reductions.empty() ? ReduceOp() : *reductions.begin())))
      return mlir::failure();
  return verifyYield(getRegion(), getResultTypes());
}

} // namespace benday
