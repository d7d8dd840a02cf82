#include "Streaming.h"

#include "Operators.h"
#include "TimeAxes.h"

namespace benday {

void unrollAlongExtent(Builder &builder, ConvOp op, Tensor history) {
  Tensor x(builder, op.getInput()), weights(builder, op.getWeights());
  int64_t axis = llvm::find(x.shape(), kExtent) - x.shape().begin();
  if (axis < 2 || axis == x.rank() || weights.size(axis) == 1)
    return;
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  builder.setLoc(op.getLoc());
  ConvGeometry geometry = ConvGeometry::of(op);
  int64_t taps = weights.size(axis), low = geometry.low[axis - 2], channels = weights.size(1);

  // The axes are batch, places, group, tap and channel.
  Ints places(x.shape().drop_front(2));
  Ints shape = join({x.size(0), places, {geometry.groups, taps, channels}});
  int64_t time = axis - 1, rank = std::ssize(shape);
  auto read = [&](Tensor data, Tensor steps) {
    data = moveAxis(data, 1, -1);
    data = reshape(data, join({data.shape().drop_back(), {geometry.groups, 1, channels}}));
    return gather(data, broadcast(steps, shape), time);
  };
  Tensor steps = alongAxis(iota(builder, kExtent), time, rank) +
                 alongAxis(iota(builder, taps) * geometry.dilations[axis - 2], rank - 2, rank);
  Tensor unrolled =
      select(steps < low, history ? Operand(read(history, steps)) : 0, read(x, steps - low));
  if (geometry.high[axis - 2] > 0)
    unrolled = select(steps - low < sizesTensor(builder, kExtent), unrolled, 0);
  unrolled = reshape(unrolled, join({x.size(0), places, geometry.groups * taps * channels}));

  Ints folded = setAxes(setAxes(weights.shape(), axis, 1), 1, taps * channels);
  op.getInputMutable().assign(moveAxis(unrolled, -1, 1).value());
  op.getWeightsMutable().assign(reshape(moveAxis(weights, axis, 1), folded).value());
  op.setLow(setAxes(geometry.low, axis - 2, 0));
  op.setHigh(setAxes(geometry.high, axis - 2, 0));
}

/// The last steps of `history` followed by `x`, where the length of `x` is left to run time.
static Tensor shiftIn(Tensor history, Tensor x, int64_t axis) {
  Tensor extent = reshape(sizesTensor(x.builder(), kExtent), {});
  Tensor older =
      gather(history, broadcast(indexAlong(history, axis) + extent, history.shape()), axis);
  // The steps that are too early all go to the first place, where the right one comes last.
  return scatter(Combiner::Last, older, indexAlong(x, axis) - extent + history.size(axis), x, axis);
}

namespace {

/// Walks the graph in order, and keeps count of the steps that are not the chunk's own.
class HistoryKeeper {
public:
  explicit HistoryKeeper(GraphImporter &importer)
      : importer(importer), builder(importer.builder), block(importer.function().front()),
        loops(importer.state.loops), mayMix(importer.options.hasLoss), time(block, loops, mayMix) {}

  void run(ArrayRef<Value> outputs) {
    if (loops.empty() && time.empty())
      refuseForLackOfState();
    for (ScanOp loop : loops)
      requireDirection(loop, loop.getReverse());
    mlir::OpBuilder::InsertionGuard guard(builder);
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
      visit(op);
    for (Value output : outputs)
      requireBare(output);
  }

private:
  /// Steps before the chunk's own, which come from the history, and after them, which are padding.
  struct Margins {
    int64_t before = 0;
    int64_t after = 0;
    Operation *cause = nullptr;
  };

  [[noreturn]] void refuseForLackOfState() {
    for (Operation &op : block)
      if (mlir::isa<ConvOp, PoolOp>(op))
        for (int64_t axis : axisRange(2, std::ssize(shapeOf(op.getOperand(0)))))
          if (Sliding::of(&op, axis).reach > 1)
            refuseStreaming(&op, "slides a window that is not causal");
    throw CannotStream("there is no recurrent layer or causal convolution whose state could be "
                       "carried; name the state with carry={output: input} or --carry");
  }

  /// A reverse layer takes the chunks last first, and everything else takes them in order.
  void requireDirection(Operation *op, bool reverse) const {
    if (!loops.empty() && ScanOp(loops.front()).getReverse() != reverse)
      refuseStreaming(op, "runs against the direction of " + describeNode(loops.front()->getLoc()));
  }

  void requireBare(Value value) const {
    if (Margins margins = marginsOf.lookup(value); margins.before != 0 || margins.after != 0)
      refuseStreaming(margins.cause, "adds time steps");
  }

  void visit(Operation *op) {
    auto isTimed = [&](Value value) { return time.axisOf(value).has_value(); };
    if (llvm::any_of(op->getOperands(),
                     [&](Value value) { return time.isLastStep(value) || late.contains(value); })) {
      if (llvm::any_of(op->getResults(), isTimed) && !mayMix)
        refuseStreaming(op, "gives every step a value from the last one");
      late.insert_range(op->getResults());
    }

    SmallVector<Value> timed = llvm::filter_to_vector(op->getOperands(), isTimed);
    if (timed.empty() || op->getNumResults() == 0)
      return;
    Margins margins = marginsOf.lookup(timed.front());
    if (time.isLastStep(op->getResult(0)) && mlir::isa<SliceOp>(op) && margins.after == 0)
      return;
    // A check may look at the margins too, and in a loss they may be meant.
    if (!isTimed(op->getResults().back()) && mlir::isa<ReduceOp>(op))
      return;
    auto differs = [&](Value value) { return marginsOf.lookup(value).before != margins.before; };
    if (!isTimed(op->getResult(0)) || llvm::any_of(timed, differs))
      return static_cast<void>(llvm::for_each(timed, [&](Value value) { requireBare(value); }));
    if (timed.front() == op->getOperand(0))
      margins = slide(op, *time.axisOf(timed.front()), margins);
    marginsOf[op->getResult(0)] = margins;
  }

  Margins slide(Operation *op, int64_t axis, Margins margins) {
    Sliding sliding = Sliding::of(op, axis);
    if (sliding == Sliding())
      return margins;
    if (sliding.low > 0)
      requireBare(op->getOperand(0));
    int64_t size = shapeOf(op->getOperand(0))[axis];
    int64_t chunk = size - margins.before - margins.after;
    // To crop the end of a padded chunk is to delay it.
    int64_t after = margins.after + (sliding.stride == 1 ? sliding.high : 0);
    int64_t before = margins.before + sliding.low + std::min<int64_t>(after, 0) - sliding.reach + 1;
    if (before < 0 && (before <= -sliding.stride || margins.before + sliding.low < 0))
      refuseStreaming(op, sliding.reach > 1 ? "slides a window that is not causal"
                                            : "drops time steps");
    if (sliding.stride > 1) {
      if (chunk % sliding.stride != 0)
        refuse(describeNode(op->getLoc()), ": it moves by ", sliding.stride,
               " steps at a time, but gets ", chunk, "; give chunks that are a multiple of that");
      if (before > 0 || shapeOf(op->getResult(0))[axis] != chunk / sliding.stride)
        refuseStreaming(op, "adds time steps");
      before = after = 0;
    }
    if (sliding.low > 0)
      keepHistory(op, axis, sliding.low);
    return {before, std::max<int64_t>(after, 0), op};
  }

  /// Changes `op` in place, so that the names of the graph's tensors stay valid.
  void keepHistory(Operation *op, int64_t axis, int64_t count) {
    requireDirection(op, /*reverse=*/false);
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    Tensor x(builder, op->getOperand(0));
    auto padding = mlir::dyn_cast<PadOp>(op);
    Tensor filler = padding ? Tensor(builder, padding.getValue()) : full(builder, x.dtype(), {}, 0);
    auto [state, history] =
        importer.carry("history", broadcast(filler, setAxes(x.shape(), axis, count)));
    if (x.size(axis) == kExtent) {
      unrollAlongExtent(builder, mlir::cast<ConvOp>(op), history);
      // With the channels last, each step moves as vectors.
      Tensor next = shiftIn(moveAxis(history, 1, -1), moveAxis(x, 1, -1), axis - 1);
      return importer.state.store(state, moveAxis(next, -1, 1));
    }
    Tensor longer = concat({history, x}, axis);
    importer.state.store(state, narrow(longer, axis, x.size(axis), count));
    op->setOperand(0, longer.value());
    if (padding)
      padding.setLow(setAxes(padding.getLow(), axis, 0));
    else
      mlir::cast<ConvOp>(op).setLow(setAxes(mlir::cast<ConvOp>(op).getLow(), axis - 2, 0));
  }

  GraphImporter &importer;
  Builder &builder;
  mlir::Block &block;
  ArrayRef<ScanOp> loops;
  bool mayMix;
  TimeAxes time;
  llvm::DenseMap<Value, Margins> marginsOf;
  /// What is computed from a last step.
  llvm::DenseSet<Value> late;
};

} // namespace

void carryHistories(GraphImporter &importer, ArrayRef<Value> outputs) {
  HistoryKeeper(importer).run(outputs);
}

} // namespace benday
