#include "benday/Fusion/Constness.h"

#include "benday/Dialect/Tensor.h"
#include "benday/Fusion/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace benday {

#define GEN_PASS_DEF_SINKVIEWSPASS
#include "benday/Fusion/Passes.h.inc"

/// Whether `coarse` comes from `fine` by merging axes and adding or dropping unit ones. Any tensor
/// of the coarse shape can then be seen in the fine one without a copy.
static bool onlyMergesAxes(const Sizes &fine, const Sizes &coarse) {
  auto boundaries = [](const Sizes &shape) {
    Sizes products{1};
    for (const Size &size : shape)
      products.push_back(products.back() * size);
    return products;
  };
  Sizes all = boundaries(fine);
  return !llvm::is_contained(fine, 0) && llvm::all_of(boundaries(coarse), [&](const Size &each) {
    return llvm::is_contained(all, each);
  });
}

static bool canSink(Operation *view) {
  auto reshape = mlir::dyn_cast_or_null<ReshapeOp>(view);
  return mlir::isa_and_nonnull<TransposeOp>(view) ||
         (reshape && onlyMergesAxes(shapeOf(reshape.getInput()), shapeOf(reshape)));
}

/// Before: window(cast(bytes))    After: cast(window(bytes))
/// Each reader of an input of bytes then converts what it loads, and no wider copy is stored.
static void sinkConversion(CastOp conversion) {
  SmallVector<CastOp> work{conversion};
  while (!work.empty()) {
    CastOp op = work.pop_back_val();
    for (Operation *user : llvm::to_vector(op->getUsers())) {
      if (!isView(user))
        continue;
      Builder builder(op.getLoc(), user);
      Value viewed = user->getResult(0);
      auto type = tensorType(shapeOf(viewed), elementTypeOf(op->getOperand(0)));
      Operation *view = mlir::clone(builder, user, type, op->getOperands());
      work.push_back(mlir::clone(builder, op, viewed.getType(), view->getResults()));
      viewed.replaceAllUsesWith(work.back());
      user->erase();
    }
    if (op->use_empty())
      op->erase();
  }
}

/// Whether `op` is a reduction whose vectors would run along the last axis of its result. The
/// gradient of a convolution's weights is none, and the update had better transpose it by itself.
static bool endsInLanes(Operation *op) {
  auto reduce = mlir::dyn_cast<ReduceOp>(op);
  if (!reduce || !reduce.getLanes())
    return bool(reduce);
  Sizes shape = shapeOf(reduce.getInput());
  return llvm::all_of(dropAxes(axisRange(0, std::ssize(shape)), reduce.getAxes()),
                      [&](int64_t axis) {
                        return std::cmp_less_equal(axis, *reduce.getLanes()) || shape[axis] == 1;
                      });
}

/// Whether `value` is a few products and sums of nothing but broadcasts.
static bool isOuterProduct(Value value, int depth = 0) {
  constexpr int kMostDepth = 8;
  Operation *op = value.getDefiningOp();
  if (!mlir::isa_and_present<MulOp, AddOp, ReshapeOp, TransposeOp>(op) || depth > kMostDepth)
    return false;
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    Value source = operand;
    while (mlir::isa_and_present<ReshapeOp, TransposeOp>(source.getDefiningOp()))
      source = source.getDefiningOp()->getOperand(0);
    return (isElementwise(op) && source.getDefiningOp<BroadcastOp>()) ||
           isOuterProduct(operand, depth + 1);
  });
}

/// `view` of `x`. An outer product takes it on its factors, or it would have to go to memory.
static Tensor seenThrough(Tensor x, llvm::function_ref<Tensor(Tensor)> view) {
  Operation *op = x.value().getDefiningOp();
  if (!isOuterProduct(x.value()))
    return view(x);
  Tensors operands = tensorsOf(x.builder(), op->getOperands());
  if (auto permuted = mlir::dyn_cast<TransposeOp>(op))
    return seenThrough(operands[0],
                       [&](Tensor y) { return view(transpose(y, permuted.getPerm())); });
  if (mlir::isa<ReshapeOp>(op))
    return seenThrough(operands[0], [&](Tensor y) { return view(reshape(y, x.shape())); });
  for (Tensor &operand : operands)
    operand = seenThrough(operand, view);
  mlir::Type type = tensorType(operands[0].shape(), elementTypeOf(x.value()));
  return {x.builder(), mlir::clone(x.builder(), op, type, valuesOf(operands))->getResult(0)};
}

namespace {

/// Before: relu(transpose(conv))    After: transpose(relu(conv))
class ViewSinker {
public:
  explicit ViewSinker(Operation *function) : isConstant(function) {}

  void visit(Operation *op) {
    ++clock;
    if (isConstant(op))
      return;
    // Products and widened terms must stay next to their sum, or they would go to memory.
    bool isTerm = (isProduct(op) || mlir::isa<CastOp>(op)) && op->hasOneUse() &&
                  mlir::isa<ReduceOp>(*op->user_begin());
    while (isElementwise(op) && !isTerm) {
      Operation *view = viewOfLatestOperand(op);
      if (!view)
        break;
      op = sink(view, op);
    }
    if (!isView(op))
      times[op] = clock;
    // An elementwise op runs with its latest operand, wherever it stands.
    if (isElementwise(op) && !isTerm) {
      int64_t latest = 0;
      for (Value operand : op->getOperands())
        latest = std::max(latest, times.lookup(producerOf(operand)));
      times[op] = std::max<int64_t>(latest, 1);
    }
  }

private:
  static Operation *producerOf(Value value) {
    Operation *op = value.getDefiningOp();
    while (op && isView(op))
      op = op->getOperand(0).getDefiningOp();
    return op;
  }

  /// The view to sink, if the operand that is computed last reaches `op` through sinkable ones.
  Operation *viewOfLatestOperand(Operation *op) const {
    Operation *best = nullptr;
    int64_t latest = 0;
    for (Value operand : op->getOperands()) {
      Operation *view = operand.getDefiningOp();
      Operation *producer = view;
      bool isSinkable = producer && isView(producer);
      for (; producer && isView(producer); producer = producer->getOperand(0).getDefiningOp())
        isSinkable &= canSink(producer);
      if (!producer || producer->getBlock() != op->getBlock() || times.lookup(producer) <= latest)
        continue;
      latest = times.lookup(producer);
      bool isFusible =
          isElementwise(producer) || mlir::isa<GatherOp>(producer) || endsInLanes(producer);
      best = isSinkable && isFusible ? view : nullptr;
    }
    return best;
  }

  /// Returns the op that now comes before the view.
  Operation *sink(Operation *view, Operation *op) const {
    Builder builder(op->getLoc(), op);
    Sizes before = shapeOf(view->getOperand(0));
    auto permuted = mlir::dyn_cast<TransposeOp>(view);
    SmallVector<Value> operands;
    auto undo = [&](Tensor x) {
      return permuted ? transpose(x, mlir::invertPermutationVector(permuted.getPerm()))
                      : reshape(x, before);
    };
    for (Tensor operand : tensorsOf(builder, op->getOperands()))
      operands.push_back(
          (isConstant(operand.value()) ? undo(operand) : seenThrough(operand, undo)).value());
    mlir::Type type = tensorType(before, elementTypeOf(op->getResult(0)));
    Operation *sunk = mlir::clone(builder, op, type, operands);
    Tensor result(builder, sunk->getResult(0));
    result = permuted ? transpose(result, permuted.getPerm())
                      : reshape(result, shapeOf(view->getResult(0)));
    op->getResult(0).replaceAllUsesWith(result.value());
    op->erase();
    return sunk;
  }

  Constness isConstant;
  llvm::DenseMap<Operation *, int64_t> times;
  int64_t clock = 0;
};

struct SinkViewsPass : impl::SinkViewsPassBase<SinkViewsPass> {
  void transform() override {
    for (Value input : getOperation().getArguments())
      if (elementTypeOf(input).isUnsignedInteger(8))
        for (Operation *user : llvm::to_vector(input.getUsers()))
          if (auto conversion = mlir::dyn_cast<CastOp>(user))
            sinkConversion(conversion);

    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) { ops.push_back(op); });
    ViewSinker sinker(getOperation());
    for (Operation *op : ops)
      sinker.visit(op);
  }
};

} // namespace
} // namespace benday
