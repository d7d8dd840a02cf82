#include "Streaming.h"

#include "../Operators/Operators.h"

namespace benday::importing {

void unrollAlongExtent(Builder &builder, ConvOp op, Tensor history) {
  Tensor x(builder, op.getInput()), weights(builder, op.getWeights());
  int64_t axis = firstRunTimeAxis(x.shape());
  if (axis < 2 || axis == x.rank() || weights.size(axis) == 1)
    return;
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  builder.setLoc(op.getLoc());
  ConvGeometry geometry = ConvGeometry::of(op);
  Size taps = weights.size(axis), channels = weights.size(1);
  int64_t low = geometry.low[axis - 2];

  // The axes are batch, places, group, tap and channel.
  Sizes places = x.shape().drop_front(2);
  Sizes shape = join({x.size(0), places, {geometry.groups, taps, channels}});
  int64_t time = axis - 1, rank = std::ssize(shape);
  auto read = [&](Tensor data, Tensor steps) {
    data = moveAxis(data, 1, -1);
    data = reshape(data, join({data.shape().drop_back(), {geometry.groups, 1, channels}}));
    return gather(data, broadcast(steps, shape), time);
  };
  Tensor steps = alongAxis(iota(builder, x.size(axis)), time, rank) +
                 alongAxis(iota(builder, taps) * geometry.dilations[axis - 2], rank - 2, rank);
  Tensor unrolled =
      select(steps < low, history ? Operand(read(history, steps)) : 0, read(x, steps - low));
  if (geometry.high[axis - 2] > 0)
    unrolled = select(steps - low < sizesTensor(builder, x.size(axis)), unrolled, 0);
  unrolled = reshape(unrolled, join({x.size(0), places, geometry.groups * taps * channels}));

  Sizes folded = setAxes(setAxes(weights.shape(), axis, 1), 1, taps * channels);
  op.getInputMutable().assign(moveAxis(unrolled, -1, 1).value());
  op.getWeightsMutable().assign(reshape(moveAxis(weights, axis, 1), folded).value());
  op.setLow(setAxes(geometry.low, axis - 2, 0));
  op.setHigh(setAxes(geometry.high, axis - 2, 0));
}

/// The last steps of `history` followed by `x`, where the length of `x` is left to run time.
static Tensor shiftIn(Tensor history, Tensor x, int64_t axis) {
  Tensor extent = reshape(sizesTensor(x.builder(), x.size(axis)), {});
  Tensor older =
      gather(history, broadcast(indexAlong(history, axis) + extent, history.shape()), axis);
  // The steps that are too early all go to the first place, where the right one comes last.
  return scatter(Combiner::Last, older, indexAlong(x, axis) - extent + history.size(axis).fixed(),
                 x, axis);
}

/// The type of float that `x` came to its node in, which may have widened it since.
static DType typeInModel(Tensor x, mlir::Location node) {
  Tensor given = x;
  for (Operation *op = x.value().getDefiningOp();
       op && op->getLoc() == node && op->getNumOperands() > 0; op = given.value().getDefiningOp())
    given = {x.builder(), op->getOperand(0)};
  return given.isFloat() && x.isFloat() ? given.dtype() : x.dtype();
}

/// Changes `op` in place, so that the names of the graph's tensors stay valid.
static void keepHistory(GraphImporter &importer, Operation *op, int64_t axis, int64_t count) {
  Builder &builder = importer.builder;
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  Tensor x(builder, op->getOperand(0));
  auto padding = mlir::dyn_cast<PadOp>(op);
  Tensor filler = padding ? Tensor(builder, padding.getValue()) : full(builder, x.dtype(), {}, 0);
  DType stored = typeInModel(x, op->getLoc());
  auto [state, kept] =
      importer.carry("history", broadcast(cast(filler, stored), setAxes(x.shape(), axis, count)));
  Tensor history = cast(kept, x.dtype());
  if (!x.size(axis).isFixed()) {
    unrollAlongExtent(builder, mlir::cast<ConvOp>(op), history);
    // With the channels last, each step moves as vectors.
    Tensor next = shiftIn(moveAxis(history, 1, -1), moveAxis(x, 1, -1), axis - 1);
    return importer.state.store(state, cast(moveAxis(next, -1, 1), stored));
  }
  Tensor longer = concat({history, x}, axis);
  importer.state.store(state, cast(narrow(longer, axis, x.size(axis).fixed(), count), stored));
  op->setOperand(0, longer.value());
  if (padding)
    padding.setLow(setAxes(padding.getLow(), axis, 0));
  else
    mlir::cast<ConvOp>(op).setLow(setAxes(mlir::cast<ConvOp>(op).getLow(), axis - 2, 0));
}

llvm::DenseMap<StreamPlan::Site, Operation *> sitesIn(mlir::Block &block) {
  llvm::DenseMap<StreamPlan::Site, Operation *> sites;
  llvm::DenseMap<mlir::Location, int64_t> counts;
  for (Operation &op : block)
    if (mlir::isa<ConvOp, PadOp>(op))
      sites[{op.getLoc(), counts[op.getLoc()]++}] = &op;
  return sites;
}

void carryHistories(GraphImporter &importer, const StreamPlan &plan) {
  const char *differs = "depends on the length of the sequence";
  mlir::Block &block = importer.function().front();
  llvm::DenseSet<std::pair<mlir::Location, mlir::Attribute>> factors;
  for (Operation &op : block)
    for (Value operand : op.getOperands())
      factors.insert({op.getLoc(), splatOf(operand)});
  for (auto [node, factor] : plan.factors)
    if (!factors.contains({node, factor}))
      refuseStreaming(node, differs);

  llvm::DenseMap<StreamPlan::Site, Operation *> sites = sitesIn(block);
  mlir::OpBuilder::InsertionGuard guard(importer.builder);
  for (const auto &[site, axis, steps] : plan.histories) {
    Operation *op = sites.lookup(site);
    if (!op || axis >= std::ssize(shapeOf(op->getOperand(0))) || Sliding::of(op, axis).low != steps)
      refuseStreaming(site.first, differs);
    keepHistory(importer, op, axis, steps);
  }
}

} // namespace benday::importing
