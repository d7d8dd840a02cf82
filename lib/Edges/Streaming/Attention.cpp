#include "Attention.h"

#include "benday/Edges/Passes.h"
#include "benday/Support/Error.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace benday {

using namespace edges;

static bool isSquare(Value value, const Size &steps) {
  return rankOf(value) >= 2 && shapeOf(value).take_back(2) == Sizes{steps, steps};
}

/// The product that `value` follows from, if it is the only thing that is not constant.
static bool findScores(Value value, Attention &attention, llvm::SetVector<Operation *> &between) {
  Operation *op = value.getDefiningOp();
  if (between.contains(op) || followsFromConstants(value))
    return true;
  if (!op || !isSquare(value, shapeOf(attention.softmax->getResult(0)).back()))
    return false;
  between.insert(op);
  if (mlir::isa<MatMulOp>(op))
    return !std::exchange(attention.scores, op);
  return (op == attention.softmax || isElementwise(op) || mlir::isa<ReshapeOp>(op)) &&
         llvm::all_of(op->getOperands(),
                      [&](Value each) { return findScores(each, attention, between); });
}

std::optional<Attention> Attention::around(SoftmaxOp softmax) {
  if (softmax.getAxes() != IntsRef(rankOf(softmax) - 1) || !shapeOf(softmax).isFixed() ||
      shapeOf(softmax).back().fixed() < 2)
    return std::nullopt;
  Attention attention{.softmax = softmax, .mix = softmax};
  while (attention.mix == softmax || isElementwise(attention.mix) ||
         mlir::isa<ReshapeOp>(attention.mix)) {
    if (attention.mix->use_empty())
      return std::nullopt;
    attention.mix = *attention.mix->user_begin();
  }
  llvm::SetVector<Operation *> between;
  if (!mlir::isa<MatMulOp>(attention.mix) ||
      !findScores(attention.mix->getOperand(0), attention, between) || !attention.scores ||
      !between.contains(softmax))
    return std::nullopt;
  for (Operation *op : between)
    for (Operation *user : op->getUsers())
      if (user != attention.mix && !between.contains(user) && !mlir::isOpTriviallyDead(user))
        return std::nullopt;
  return attention;
}

std::array<std::pair<Value, Place>, 4> Attention::sequences() const {
  auto fromEnd = [](Value value, int64_t axis) {
    return std::pair(value, Place{rankOf(value) + axis});
  };
  return {fromEnd(scores->getOperand(0), -2), fromEnd(scores->getOperand(1), -1),
          fromEnd(mix->getOperand(1), -2), fromEnd(mix->getResult(0), -2)};
}

static Value copyWithSources(Builder &builder, Value value, mlir::IRMapping &copies) {
  if (!copies.contains(value)) {
    Operation *op = value.getDefiningOp();
    for (Value input : inputsOf(op))
      copyWithSources(builder, input, copies);
    builder.clone(*op, copies);
  }
  return copies.lookup(value);
}

/// How far the furthest key that a query sees lies after it, and how far before it.
static Tensor reachOf(Builder &builder, const Attention &attention, mlir::IRMapping &copies) {
  // The least that is in use as a mask. Its exponential is 0 in every type.
  constexpr double kMasked = -1e4;
  constexpr int64_t kMostSteps = 1 << 14;
  Tensor scores(builder, attention.scores->getResult(0));
  if (scores.size(-1).fixed() > kMostSteps)
    refuseFor(Need::FixedSizes, describeNode(attention.softmax->getLoc()),
              ": its mask is too large to examine; give shorter chunks");
  copies.map(scores.value(), fullLike(scores, 0).value());
  Tensor masked(builder, copyWithSources(builder, attention.softmax->getOperand(0), copies));
  Tensor isHidden = cast(masked, DType::Float32) <= kMasked;
  isHidden = reduce(Combiner::Min, isHidden, axisRange(0, isHidden.rank() - 2));
  Tensor ahead = indexAlong(isHidden, 1) - indexAlong(isHidden, 0);
  auto furthest = [&](Tensor distance) {
    return reduce(Combiner::Max, select(isHidden, 0, distance), {0, 1});
  };
  return stack({furthest(ahead), furthest(-ahead)}, 0);
}

void markCausalAttention(mlir::func::FuncOp function,
                         llvm::function_ref<Array(mlir::ModuleOp)> evaluate) {
  mlir::OwningOpRef probe = mlir::ModuleOp::create(function.getLoc());
  auto builder = Builder::atBlockEnd(function.getLoc(), probe->getBody());
  auto main = builder.create<mlir::func::FuncOp>("main", builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(main.addEntryBlock());
  mlir::IRMapping copies;
  SmallVector<SoftmaxOp> found;
  Tensors reaches;
  for (SoftmaxOp softmax : function.getOps<SoftmaxOp>())
    if (std::optional<Attention> attention = Attention::around(softmax)) {
      found.push_back(softmax);
      reaches.push_back(reachOf(builder, *attention, copies));
    }
  if (found.empty())
    return;
  Value all = concat(reaches, 0).value();
  builder.create<mlir::func::ReturnOp>(all);
  main.setType(builder.getFunctionType({}, all.getType()));
  Array result = evaluate(*probe);
  const auto *numbers = reinterpret_cast<const int64_t *>(result.bytes.data());
  for (auto [index, softmax] : llvm::enumerate(found)) {
    int64_t ahead = numbers[2 * index], behind = numbers[2 * index + 1];
    // A window must end well within the trial to be told from a pattern that goes on.
    bool isWindow = behind < shapeOf(softmax).back().fixed() / 2;
    if (ahead == 0)
      softmax->setAttr(kCausalAttr, builder.getI64IntegerAttr(isWindow ? behind : -1));
  }
}

} // namespace benday
