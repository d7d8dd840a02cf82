#include "Narrow.h"

#include "benday/Dialect/Composites.h"
#include "benday/Fusion/Passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace benday {

using namespace fusion;

#define GEN_PASS_DEF_ATTENTIONPASS
#include "benday/Fusion/Passes.h.inc"

/// A score that lies so far below another gets no weight, whatever is added to it.
constexpr double kHidingDepth = 1e29;
/// Fewer queries than this would not fill the tiles of a block.
constexpr int64_t kLeastBlock = 64;

/// Whether `op` works on each score alone, and leaves the queries and the keys as its last axes.
static bool keepsScores(Operation *op) {
  if (!mlir::isa<ReshapeOp>(op))
    return isElementwise(op);
  Sizes before = shapeOf(op->getOperand(0)), after = shapeOf(op->getResult(0));
  return before.size() >= 2 && after.size() >= 2 && before.take_back(2) == after.take_back(2);
}

namespace {

/// `mix(softmax(scores), values)`, where nothing else reads what lies between the two products.
class Attention {
public:
  static std::optional<Attention> around(SoftmaxOp softmax) {
    Attention attention;
    attention.softmax = softmax;
    if (softmax.getAxes() != IntsRef(rankOf(softmax) - 1) || !elementTypeOf(softmax).isF32())
      return std::nullopt;
    Operation *last = softmax;
    while (last == softmax || keepsScores(last)) {
      if (last->use_empty() || last->getBlock() != softmax->getBlock())
        return std::nullopt;
      last = *last->user_begin();
    }
    attention.mix = mlir::dyn_cast<MatMulOp>(last);
    llvm::DenseMap<Value, bool> known;
    if (!attention.mix || last->getBlock() != softmax->getBlock() ||
        !attention.gather(attention.mix.getLhs(), known) || !attention.between.contains(softmax))
      return std::nullopt;
    for (Operation *op : attention.between)
      for (mlir::OpOperand &use : op->getUses())
        if (&use != &attention.mix.getLhsMutable() && !attention.between.contains(use.getOwner()))
          return std::nullopt;
    return attention;
  }

  void rewrite() {
    Builder builder(mix.getLoc(), mix);
    Size queries = shapeOf(softmax).take_back(2).front(), keys = shapeOf(softmax).back();
    auto whole = [&] { return Tensors{attend(builder, 0, queries, keys)}; };
    // Each block is code of its own, which for sizes that only a call tells is slow to compile.
    int64_t blocks = std::min<int64_t>(queries.usual() / kLeastBlock, queries.isFixed() ? 8 : 4);
    bool maySkip = blocks > 2 && (keys - queries).least() >= 0 && keepsZeros(builder, mix.getLhs());
    Tensor mask = maySkip ? maskIn(builder, softmax.getInput()) : Tensor();
    auto inBlocks = [&] {
      Tensors parts;
      for (int64_t block : llvm::seq(blocks)) {
        Size first = floorDiv(queries * block, blocks),
             end = floorDiv(queries * (block + 1), blocks);
        parts.push_back(attend(builder, first, end - first, keys - queries + end));
      }
      return Tensors{concat(parts, -2)};
    };
    Tensors result;
    if (mask && mask.shape().take_back(2) == Sizes{queries, keys})
      result = ifElse(hidesLaterKeys(mask) & (sizeScalar(builder, queries) >= 2 * kLeastBlock),
                      inBlocks, whole);
    else
      result = whole();
    mix.replaceAllUsesWith(result.front().value());
  }

private:
  /// Whether `value` follows from the scores. If so, its op is `between` afterwards.
  bool gather(Value value, llvm::DenseMap<Value, bool> &known) {
    constexpr size_t kMostValues = 64;
    if (auto found = known.find(value); found != known.end())
      return found->second;
    known[value] = false;
    Operation *op = value.getDefiningOp();
    if (!op || op->getBlock() != softmax->getBlock() || known.size() > kMostValues)
      return false;
    bool follows = mlir::isa<MatMulOp>(op) && op->isBeforeInBlock(softmax);
    if (op == softmax || keepsScores(op))
      for (Value operand : op->getOperands())
        follows |= gather(operand, known);
    if (follows)
      between.insert(op);
    return known[value] = follows;
  }

  bool isScores(Value value) const { return between.contains(value.getDefiningOp()); }

  /// What the last sums and choices that lead to `value` make of scores of zero. Null if it has
  /// none.
  Tensor maskIn(Builder &builder, Value value) {
    Operation *op = value.getDefiningOp();
    if (!mlir::isa<AddOp, SelectOp>(op) ||
        llvm::count_if(op->getOperands(), [&](Value each) { return isScores(each); }) != 1 ||
        (mlir::isa<SelectOp>(op) && isScores(op->getOperand(0))))
      return {};
    Tensors parts = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      if (!isScores(operand))
        return withoutRepeats({builder, operand});
      Tensor earlier = maskIn(builder, operand);
      return earlier ? earlier : full(builder, DType::Float32, {}, 0);
    });
    return mlir::isa<AddOp>(op) ? parts[0] + parts[1] : select(parts[0], parts[1], parts[2]);
  }

  /// Whether `weights` are zero wherever the softmax is.
  bool keepsZeros(Builder &builder, Value weights) {
    Operation *op = weights.getDefiningOp();
    auto holds = [&](Value operand) { return keepsZeros(builder, operand); };
    if (!isScores(weights) || op == softmax)
      return op == softmax || numberIn({builder, weights}) == 0;
    if (mlir::isa<SelectOp>(op))
      return llvm::all_of(op->getOperands().drop_front(), holds);
    return mlir::isa<ReshapeOp, CastOp, MulOp>(op) && llvm::any_of(op->getOperands(), holds);
  }

  /// A row that is masked all over hides nothing, since each of its keys then counts alike.
  static Tensor hidesLaterKeys(Tensor mask) {
    Size past = mask.size(-1) - mask.size(-2);
    Tensor depth = reduceKeepingAxes(Combiner::Max, mask, -1) - mask;
    Tensor isEarlier =
        indexAlong(mask, mask.rank() - 1) <= indexAlong(mask, mask.rank() - 2) + past;
    return reduce(Combiner::Min, isEarlier | (depth >= kHidingDepth), axisRange(0, mask.rank()));
  }

  /// The result for `count` queries from `first` on, which look only at the first `keys`.
  Tensor attend(Builder &builder, const Size &first, const Size &count, const Size &keys) {
    auto ofQueries = [&](Value value) { return narrow({builder, value}, -2, first, count); };
    mlir::IRMapping parts;
    auto partOf = [&](Value value) {
      return isScores(value) ? Tensor(builder, parts.lookup(value))
                             : narrow(ofQueries(value), -1, 0, keys);
    };
    Tensor total;
    for (Operation *op : between) {
      builder.setLoc(op->getLoc());
      Sizes shape = join({shapeOf(op->getResult(0)).drop_back(2), count, keys});
      Tensor part;
      if (auto scores = mlir::dyn_cast<MatMulOp>(op)) {
        part = matMul(ofQueries(scores.getLhs()), narrow({builder, scores.getRhs()}, -1, 0, keys));
      } else if (op == softmax && dividesLast()) {
        part = partOf(softmax.getInput());
        part = exp(part - reduceKeepingAxes(Combiner::Max, part, -1));
        total = unsqueeze(sum(part, -1), -1);
      } else {
        auto operands = valuesOf(llvm::map_to_vector(op->getOperands(), partOf));
        auto type = tensorType(shape, elementTypeOf(op->getResult(0)));
        part = {builder, mlir::clone(builder, op, type, operands)->getResult(0)};
      }
      parts.map(op->getResult(0), part.value());
    }
    builder.setLoc(mix.getLoc());
    Tensor result = matMul(partOf(mix.getLhs()), narrow({builder, mix.getRhs()}, -2, 0, keys));
    return total ? result * (1 / total) : result;
  }

  /// Whether the softmax leaves its division to the result, which is smaller than the scores.
  /// Without keys there would be nothing to divide by.
  bool dividesLast() {
    Size keys = shapeOf(softmax).back();
    return mix.getLhs() == softmax && keys.least() > 0 &&
           shapeOf(mix).back().usual() < keys.usual();
  }

  SoftmaxOp softmax;
  MatMulOp mix;
  /// From the product that gives the scores on, each after its operands.
  llvm::SetVector<Operation *> between;
};

struct AttentionPass : impl::AttentionPassBase<AttentionPass> {
  void transform() override {
    SmallVector<SoftmaxOp> candidates;
    getOperation().walk([&](SoftmaxOp op) { candidates.push_back(op); });
    for (SoftmaxOp op : candidates)
      if (std::optional<Attention> attention = Attention::around(op))
        attention->rewrite();
  }
};

} // namespace
} // namespace benday
